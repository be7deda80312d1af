"""What is served beside the page: the guard, read-only routes and the recorder."""
