"""Team review of many transcripts."""
