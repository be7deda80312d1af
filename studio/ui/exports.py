"""The export menu. Nothing is built until its button is pressed."""

from collections.abc import Callable
from typing import get_args

import streamlit as st

from studio.export import Table
from studio.export.formats import SUFFIXES, Format, export
from studio.export.masking import Masker
from studio.text import figures
from studio.ui import session

_READABLE_AT_MOST = 100


def menu(size: int, ids: Callable[[], list[str]], key: str = "export") -> None:
    library = session.library()
    stem = f"transcript-{ids()[0]}" if size == 1 else f"{size}-transcripts"

    def button(label: str, format: Format, table: Table | None = None) -> None:
        too_many = format in ("html", "markdown") and size > _READABLE_AT_MOST
        st.download_button(
            f"{label} (at most {_READABLE_AT_MOST})" if too_many else label,
            lambda: b"".join(export(library, ids(), format, Masker(), table=table or "transcripts")),
            file_name=f"{stem}{f'-{table}' if table else ''}{SUFFIXES[format]}",
            mime="application/octet-stream",
            key=f"{key}-{format}-{table}",
            disabled=too_many,
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )

    with st.popover("Export", icon=":material/download:", disabled=not size), st.container(gap=None, width=340):
        st.caption(f"{figures.count(size, 'transcript')}. Text that looks like a key is masked.")
        button("HTML, one file for a colleague", "html")
        button("Markdown, to paste into a chat", "markdown")
        button("Bundle, to import into another studio", "bundle")
        button("Requests, exact and not masked", "requests")
        for table in get_args(Table):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.caption(f"Table of {table}", width="stretch")
                button("CSV", "csv", table=table)
                button("Parquet", "parquet", table=table)
