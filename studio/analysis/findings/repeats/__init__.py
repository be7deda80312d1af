"""Ways to tell a repeated call that is a loop from one that was meant."""
