"""Finds secrets in text, however a tool displayed them."""
