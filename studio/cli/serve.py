"""Starts the page."""

import typer

app = typer.Typer()
