"""Findings without a database."""

import typer

app = typer.Typer()
