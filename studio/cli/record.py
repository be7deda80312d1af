"""The recorder."""

import typer

app = typer.Typer()
