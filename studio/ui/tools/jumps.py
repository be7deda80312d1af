"""Ways from a figure to the transcripts behind it, and to the editor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import pandas as pd
import streamlit as st

from storage import tool_measures
from storage.tool_measures import Found
from studio.figures import count
from studio.tool_health import Report
from studio.ui import links, palette
from studio.ui.session import library
from studio.ui.text import plain

Transcripts: TypeAlias = Collection[int] | Collection[str]  # by `pk` or by id
_ROW_PIXELS = 28


class Cell(NamedTuple):
    value: object
    runs: Transcripts = ()
    about: str = ""  # what the list calls them


def show(runs: Transcripts, about: str) -> NoReturn:
    ids = [run for run in runs if isinstance(run, str)]
    ids = ids or tool_measures.ids(library().db, map(int, runs))
    links.go("transcripts", set=links.selection(ids, about))


def runs_link(label: str, runs: Transcripts, about: str, key: str) -> None:
    """`label` is Markdown."""
    if not runs:
        st.markdown(label, width="content")
    elif st.button(f":primary[{label}]", key=key, type="tertiary"):
        show(runs, about)


def finding_link(found: Found, key: str) -> None:
    label = f"{palette.SYMBOL[found.severity]} {found.rule} in {count(len(found.runs), 'run')}"
    runs_link(label, found.runs, f"runs with {found.rule} in {found.tool}", f"{key}-{found.rule}-{found.severity}")


def edit_button(
    report: Report, tool: str, key: str, kind: Literal["primary", "secondary", "tertiary"] = "secondary"
) -> None:
    if st.button("Edit & replay", key=key, icon=":material/edit:", type=kind):
        transcript_id, decision = report.place_to_edit(tool)
        links.go("debugger", t=transcript_id, step=decision.step, view="edit", tool=tool)


def open_tab(tab: str, tool: str | None = None) -> None:
    """For a widget's callback: a link to the page that is already open would leave its tabs as they are."""
    st.session_state["tab"] = tab
    if tool is not None:
        st.session_state["name"] = tool


def table(rows: Sequence[Mapping[str, Cell]], columns: Mapping[str, Any], key: str, alt: str) -> None:
    """A click on a figure opens its transcripts, and a click in the column `tool` opens that tool."""

    def clicked() -> list[tuple[str, Cell]]:
        cells = st.session_state.get(key, {}).get("selection", {}).get("cells", ())
        return [(name, rows[row][name]) for row, name in cells if row < len(rows)]

    def open_tool() -> None:
        for name, cell in clicked():
            if name == "tool":
                open_tab("Tool", str(cell.value))

    values = [
        {name: plain(c.value) if isinstance(c.value, str) else c.value for name, c in row.items()} for row in rows
    ]
    st.dataframe(
        pd.DataFrame(values, columns=list(columns)),
        column_config=dict(columns),
        hide_index=True,
        row_height=_ROW_PIXELS,
        height="content" if len(rows) <= 20 else 21 * _ROW_PIXELS,
        placeholder="–",
        alt=alt,
        key=key,
        on_select=open_tool,
        selection_mode="single-cell",
    )
    for _, cell in clicked():
        if cell.runs:
            show(cell.runs, cell.about)
