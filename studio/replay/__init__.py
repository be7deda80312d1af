"""Edits what a model saw, and sends it again."""
