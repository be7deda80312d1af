"""Lint of tool definitions and the system prompt. Needs no database, tokenizer or model."""
