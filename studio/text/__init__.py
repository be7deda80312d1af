"""Plain helpers for text that pages, commands and reports share."""
