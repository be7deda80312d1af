"""Records and their SQLite store. Knows no provider and no screen."""
