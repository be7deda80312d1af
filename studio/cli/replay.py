"""Replays and test suites."""

import typer

app = typer.Typer()
