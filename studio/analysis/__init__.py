"""Pure functions from a transcript to what it cost and what is wrong with it."""
