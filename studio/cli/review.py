"""Review sessions."""

import typer

app = typer.Typer()
