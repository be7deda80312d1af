"""What rules, lint and suspects read out of a run: its steps, their effects, and the sources of their values."""
