"""Every export, for the command line and the page alike."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from studio.export import Table

if TYPE_CHECKING:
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


def export(
    library: "Library",
    ids: Sequence[str],
    format: Format,
    masker: "Masker | None",
    *,
    table: Table = "transcripts",
    failed_calls: bool = False,
) -> Iterator[bytes]:
    """`requests` is exact, so it ignores `masker`."""
    if format == "requests":
        from studio.export import requests

        return requests.lines(library.each(ids), failed_calls=failed_calls)
    if format == "bundle":
        from studio.export import bundle

        return bundle.lines(library, ids, masker)
    if format in ("html", "markdown"):
        from studio.export import readable

        return readable.render(f"transcript{SUFFIXES[format]}", library, ids, masker)
    from studio.export import tables

    write = tables.as_csv if format == "csv" else tables.as_parquet
    return iter([write(tables.frame(library, ids, table, masker))])
