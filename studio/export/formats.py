"""Every export, for the command line and the page alike."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from studio.export import Table

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from studio.export.masking import Masker
    from studio.library import Library

Format: TypeAlias = Literal["bundle", "html", "markdown", "csv", "parquet", "requests"]

SUFFIXES: dict[Format, str] = {
    "bundle": ".bundle.jsonl",
    "html": ".html",
    "markdown": ".md",
    "csv": ".csv",
    "parquet": ".parquet",
    "requests": ".jsonl",
}
SHARED = ("bundle", "html", "markdown")


def export(
    library: "Library",
    ids: Sequence[str],
    format: Format,
    masker: "Masker | None",
    *,
    table: Table = "transcripts",
    failed_calls: bool = False,
    worker: "Executor | None" = None,
) -> Iterator[bytes]:
    """`requests` is exact, so it ignores `masker`. `worker`, another process, helps with the `SHARED` formats."""
    if format == "requests":
        from studio.export import requests

        return requests.lines(library.each(ids), failed_calls=failed_calls)
    if format == "bundle":
        from studio.export import bundle

        return bundle.lines(library, ids, masker, worker)
    if format in ("html", "markdown"):
        from studio.export import rendering

        return rendering.render(f"transcript{SUFFIXES[format]}", library, ids, masker, worker)
    from studio.export import tables

    write = tables.as_csv if format == "csv" else tables.as_parquet
    return iter([write(tables.frame(library, ids, table, masker))])
