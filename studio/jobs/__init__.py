"""Long work: one runner, one budget and one journal."""
