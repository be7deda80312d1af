"""Measures across transcripts: what each tool costs and breaks, where runs should stop, and which paths they take."""
