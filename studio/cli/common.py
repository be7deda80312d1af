"""Options and output that the commands share."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from storage.model import Json, StudioError

if TYPE_CHECKING:
    from studio.library import Library

Db = Annotated[Path | None, typer.Option(help="The database. [default: $STUDIO_DB, or in your data folder]")]
Project = Annotated[str, typer.Option(metavar="NAME", help="The project.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ToolsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Tool definitions, for logs that lack them.")]
McpCommand = Annotated[str | None, typer.Option(metavar="COMMAND", help="Starts an MCP server.")]
McpVariables = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An environment variable to pass on to that command.")
]
McpToken = Annotated[str | None, typer.Option(metavar="NAME", help="The variable with the MCP token.")]

_ROWS_THAT_SET_WIDTHS = 4000
# Printed raw, these would let a transcript drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class WithCommand(TyperCommand):
    """Keeps what follows `--` apart from the arguments before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def open_library(db: Path | None, *, existing: bool = False, reads: bool = True) -> "Library":
    """With `existing`, a mistyped name is refused and not taken for an empty database."""
    from storage.sqlite.database import default_path
    from studio.library import Library

    if existing and not (path := (db or default_path()).expanduser()).exists():
        raise StudioError(f"There is no database at {path}. Check --db or STUDIO_DB, or run `studio import` first.")
    library = Library(db)
    if reads:
        library.catch_up()
    return library


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        if path.exists() and not path.is_file():  # such as a pipe
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            _write_whole(path.resolve(), chunks)
    except OSError as error:
        raise StudioError(f"{path} cannot be written ({error.strerror}). Choose another place.") from None


def _write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """A command that is stopped leaves the earlier file, and nothing that looks finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with unfinished.open("wb") as file:
            if path.exists():
                shutil.copymode(path, unfinished)
            file.writelines(chunks)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: Json) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_json_list(values: Iterable[Json]) -> None:
    """As `print_json` of a list, without holding it."""
    indent, newline = (2, "\n") if sys.stdout.isatty() else (None, "")
    before = "["
    for value in values:
        print(before, json.dumps([value], indent=indent)[1:-1].rstrip(), sep="", end="")
        before = "," if indent else ", "
    print("[]" if before == "[" else f"{newline}]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column is not padded, so it suits long text. In a very long table, the first rows set the widths."""
    lines = ([printable(" ".join(str(cell).split())) for cell in row] for row in rows)
    first = [list(header), *islice(lines, _ROWS_THAT_SET_WIDTHS)]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)][:-1]
    for line in chain(first, lines):
        print("  ".join([*map(str.ljust, line, widths), line[-1]]))
