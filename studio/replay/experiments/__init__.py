"""Samples of two arms, and the verdict that they add up to."""
