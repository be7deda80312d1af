"""Tables for review sessions."""
