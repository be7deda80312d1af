"""One sample: model calls and the tool results that answer them."""
