"""Ways from a figure to the transcripts behind it, and to the editor."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import streamlit as st

from storage import tool_measures
from storage.model import digest
from storage.tool_measures import Found
from studio.figures import count
from studio.tool_health import Report
from studio.ui import links, markup, parts
from studio.ui.session import library

Transcripts: TypeAlias = Collection[int] | Collection[str]  # by `pk` or by id


class Cell(NamedTuple):
    value: Any
    runs: Transcripts = ()
    about: str = ""  # what the list calls them


class Column(NamedTuple):
    title: str
    written: Callable[[Any], object] = "{:,}".format
    meaning: str = ""


def selection(runs: Transcripts, about: str) -> str:
    ids = [run for run in runs if isinstance(run, str)]
    return links.selection(ids or tool_measures.ids(library().db, map(int, runs)), about)


def runs_link(label: str, runs: Transcripts, about: str, key: str) -> None:
    """`label` is Markdown."""
    if not runs:
        st.markdown(label, width="content")
    elif st.button(f":blue[{label}]", key=key, type="tertiary"):
        links.go("transcripts", set=selection(runs, about))


def finding_link(found: Found, key: str) -> None:
    label = f"{parts.badge(found.severity, found.rule)} in {count(len(found.runs), 'run')}"
    runs_link(label, found.runs, f"runs with {found.rule} in {found.tool}", f"{key}-{found.rule}-{found.severity}")


def edit_button(
    report: Report, tool: str, key: str, kind: Literal["primary", "secondary", "tertiary"] = "secondary"
) -> None:
    if st.button("Edit & replay", key=key, icon=":material/edit:", type=kind):
        transcript_id, decision = report.place_to_edit(tool)
        links.go("debugger", t=transcript_id, step=decision.step, view="edit", tool=tool)


def table(rows: Sequence[Mapping[str, Cell]], columns: Mapping[str, Column], key: str) -> None:
    """Each figure links to its transcripts, by way of this page: only it knows which they are."""
    here = {name: st.query_params.get(name) for name in ("tab", "tool")}
    # Going back from the list returns to this address, and must not jump again.
    if (asked := st.query_params.get("open")) and asked != st.session_state.get("opened_figure"):
        for cell in (cell for row in rows for cell in row.values() if cell.runs and _name(cell) == asked):
            st.session_state["opened_figure"] = asked
            links.go("transcripts", set=selection(cell.runs, cell.about))

    def written(cell: Cell, column: Column) -> object:
        value = "–" if cell.value is None else column.written(cell.value)
        return markup.link(value, "tools", **here, open=_name(cell)) if cell.runs else value

    markup.table(
        [markup.explained(column.title, column.meaning) for column in columns.values()],
        ([written(row[name], columns[name]) for name in columns] for row in rows[markup.page_of(len(rows), key)]),
        "measures",
    )


def _name(cell: Cell) -> str:
    return digest(cell.about)[:10]
