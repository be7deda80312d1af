"""Transcripts and tables, for use outside the studio."""
