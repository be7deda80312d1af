"""Lint of tool definitions."""

import typer

app = typer.Typer()
