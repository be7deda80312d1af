"""What is served beside the page: share links and the JSON routes."""
