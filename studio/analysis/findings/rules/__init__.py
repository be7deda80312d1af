"""The built-in rules. Each registers itself with `@rule`, as a user's own does."""
