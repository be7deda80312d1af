"""From a decision and its edits to the requests that are sent."""
