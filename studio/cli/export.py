"""Exports."""

import typer

app = typer.Typer()
