"""Ways from a figure to the transcripts behind it, and to the editor."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import streamlit as st

from storage import tool_measures
from storage.tool_measures import Found
from studio.library.tool_health import Report
from studio.text.figures import count
from studio.ui import links, markup, parts
from studio.ui.session import library
from studio.ui.text import literal, plain

Transcripts: TypeAlias = Collection[int] | Collection[str]  # by `pk` or by id
_PAGE_ROWS = 20


class Cell(NamedTuple):
    value: Any
    runs: Transcripts = ()
    about: str = ""  # what the list calls them
    tool: str = ""  # leads to this tool's tab instead


class Column(NamedTuple):
    title: str
    written: Callable[[Any], str] = "{:,}".format
    meaning: str = ""


def selection(runs: Transcripts, about: str) -> dict[str, str]:
    ids = [run for run in runs if isinstance(run, str)]
    return links.selection(ids or tool_measures.ids(library().db, map(int, runs)), about)


def runs_link(label: str, runs: Transcripts, about: str, key: str) -> None:
    """`label` is Markdown."""
    if not runs:
        st.markdown(label, width="content")
    elif st.button(f":blue[{label}]", key=key, type="tertiary"):
        links.go("transcripts", **selection(runs, about))


def tab_link(label: str, tab: str, key: str, **params: str) -> None:
    """To another tab of this page. `label` is Markdown."""
    st.button(f":blue[{label}]", key, type="tertiary", on_click=st.query_params.update, args=[{"tab": tab, **params}])


def finding_link(found: Found, key: str) -> None:
    label = f"{parts.badge(found.severity, found.rule)} in {count(len(found.runs), 'run')}"
    about = f"runs with {found.rule}{f' in {found.tool}' if found.tool else ''}"
    runs_link(label, found.runs, about, f"{key}-{found.rule}-{found.severity}")


def edit_button(
    report: Report, tool: str, key: str, kind: Literal["primary", "secondary", "tertiary"] = "secondary"
) -> None:
    """With no definition in the logs there is nothing to edit, so it opens the step where the tool went wrong."""
    editable = any(version.name for version in report.health.tools[tool].versions)
    label, icon = ("Edit & replay", "edit") if editable else ("Open an example", "bug_report")
    if st.button(label, key=key, icon=f":material/{icon}:", type=kind):
        transcript_id, decision = report.place_to_edit(tool)
        editor = {"view": "edit", "tool": tool} if editable else {}
        links.go("debugger", t=transcript_id, step=decision.step, **editor)


def table(rows: Sequence[Mapping[str, Cell]], columns: Mapping[str, Column], key: str) -> None:
    """A grid of buttons, because a selection is stored only once it is clicked. Empty columns are left out."""
    columns = {name: column for name, column in columns.items() if any(row[name].value is not None for row in rows)}
    grid = st.container(key=f"grid-{key}", gap=None)
    shown = rows[markup.page_of(len(rows), f"{key}_page", _PAGE_ROWS)]
    with grid:
        headings = "".join(markup.explained(column.title, column.meaning) for column in columns.values())
        st.html(f"<style>.st-key-grid-{key} {{ --figures: {len(columns) - 1} }}</style>{headings}")
        for at, row in enumerate(shown):
            for place, (name, column) in enumerate(columns.items()):
                _cell(row[name], column, f"{key}-{at}-{place or 'heads'}")


def _cell(cell: Cell, column: Column, key: str) -> None:
    written = "–" if cell.value is None else column.written(cell.value)
    if cell.tool:
        tab_link(literal(written), "Tool", key, tool=cell.tool)
    elif not cell.runs:
        st.text(plain(written))
    elif st.button(literal(written), key, type="tertiary"):
        links.go("transcripts", **selection(cell.runs, cell.about))
