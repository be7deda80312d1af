"""Starts the page."""

import os
from pathlib import Path
from typing import Annotated

import typer

from studio.cli.common import Db

app = typer.Typer()


@app.command()
def serve(port: Annotated[int, typer.Option(metavar="N")] = 8501, db: Db = None) -> None:
    """Open the studio in a browser."""
    from streamlit.web.cli import main

    if db:
        os.environ["STUDIO_DB"] = str(db)
    main(["run", str(Path(__file__).parents[1] / "app.py"), f"--server.port={port}"])
