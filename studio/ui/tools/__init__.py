"""The tabs of the Tools page."""
