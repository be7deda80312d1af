"""Saved tests."""
