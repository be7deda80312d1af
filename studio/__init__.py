"""Replay Studio: a transcript debugger and replay studio for LLM agents."""
