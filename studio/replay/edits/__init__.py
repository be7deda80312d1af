"""What the user changes about a decision."""
