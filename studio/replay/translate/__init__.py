"""Fits a recorded request to any of the APIs that a replay can use, noting each change. See `plan` for the order."""
