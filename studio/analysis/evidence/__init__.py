"""What the rules, provenance and suspects read out of a run: its steps, their sameness, and the sources of values."""
