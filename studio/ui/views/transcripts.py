"""The list: import, search, filter, sort, and act on what is listed."""

from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st

from storage import findings, listing, tool_use
from storage.listing import ANY_FINDING, SORTS, UNKNOWN_OUTCOME
from storage.model import SEVERITIES, Supplied
from storage.tables.transcripts import FindingRow, TranscriptRow
from studio import background, figures
from studio.ui import links, list_filter, palette
from studio.ui.session import library, project
from studio.ui.text import literal
from studio.ui.transcripts import importing
from studio.ui.transcripts.actions import actions

_PAGE_ROWS = 200
_SORT_NAMES = {
    "imported": "Import order",
    "findings": "Most findings",
    "cost": "Costliest",
    "tokens": "Most tokens",
    "carried": "Most carried tokens",
    "decisions": "Longest",
    "started": "Newest",
    "title": "Title",
}


def page() -> None:
    # First, so that opening a transcript does not wait for the list to be drawn again.
    if click := st.session_state.get("opened_row"):
        links.go("debugger", t=st.session_state["shown_ids"][click["row"]])
    db = library().db
    with st.container():  # always there, so that what follows keeps its place and its state
        if notice := st.session_state.pop("list_notice", None):
            st.success(literal(notice))
        importing.status()
        if waiting := background.refresh(library(), project()):
            st.caption(f"{figures.count(waiting, 'transcript')} are being analysed again, so figures may change.")
    if listing.is_empty(db, project()):
        _welcome()
        return

    _filters()
    params = {name: st.query_params[name] for name in list_filter.PARAMS if name in st.query_params}
    ids = st.session_state["listed_ids"] = listing.ids(db, *list_filter.from_params(params))
    bar = st.container(horizontal=True, vertical_alignment="center")
    chosen = _table(ids) if ids else []
    if not ids:
        st.info("No transcript matches. Clear a filter, or search for fewer words.")
    with bar:
        among = f" in {literal(links.selected(params['set'])[0])}" if "set" in params else ""
        picked = f"{len(chosen):,} selected of " if chosen else ""
        st.markdown(f"**{picked}{figures.count(len(ids), 'transcript')}**{among}", width="content")
        if params.keys() - {"sort"}:
            st.button("Clear filters", type="tertiary", icon=":material/close:", on_click=st.query_params.clear)
        st.space("stretch")
        if ids:
            actions(chosen or ids)
        if st.button("Import", type="primary", icon=":material/upload:"):
            importing.dialog()


def _welcome() -> None:
    _, middle, _ = st.columns([1, 2, 1])
    with middle:
        st.space("small")
        st.title("See what your agent saw", anchor=False)
        st.write(
            "Drop in request logs, message lists, coding-agent sessions, traces or evaluation runs. "
            "They stay on this machine."
        )
        with st.container(border=True):
            importing.uploader()
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Load the samples", icon=":material/science:"):
                importing.start(background.sample_files(), Supplied())
            st.caption("Synthetic runs of a support agent, some good and some going wrong.")


def _bound(name: str) -> tuple[str, Callable[[], None]]:
    """The key and callback of a widget that mirrors one parameter of the address."""
    key = f"filter_{name}"

    def write() -> None:
        if value := st.session_state[key]:
            st.query_params[name] = str(value)
        else:
            st.query_params.pop(name, None)

    return key, write


def _text(name: str, label: str, **options: str) -> None:
    key, write = _bound(name)
    st.session_state[key] = st.query_params.get(name, "")
    st.text_input(label, key=key, on_change=write, **options)  # type: ignore[arg-type]


def _choice(name: str, label: str, options: Sequence[str], describe: Callable[[str], str] = str) -> None:
    key, write = _bound(name)
    current = st.session_state[key] = st.query_params.get(name)
    st.selectbox(
        label,
        [*options, current] if current and current not in options else options,
        None,
        describe,
        key,
        on_change=write,
        placeholder=label,
        label_visibility="collapsed",
        width=150 if name in ("outcome", "model") else 185,
    )


def _filters() -> None:
    db = library().db
    rules = findings.transcripts_per_rule(db, project())
    with st.container(horizontal=True):
        _text(
            "search",
            "Search",
            placeholder="Search words, ids, phrases",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        _choice("outcome", "Outcome", ["failed", "passed", UNKNOWN_OUTCOME])
        _choice(
            "rule",
            "Finding",
            [ANY_FINDING, *(rule for rule, _ in rules.most_common())],
            lambda rule: "any warning or error" if rule == ANY_FINDING else f"{rule} ({rules[rule]:,})",
        )
        _choice("tool", "Tool", tool_use.called_tools(db, project()))
        _choice("model", "Model", listing.models(db, project()))
        _choice("sort", "Sort", SORTS, lambda sort: _SORT_NAMES.get(sort, sort))
        with st.popover("More"):
            _text("min_decisions", "At least this many decisions")
            _text("min_cost", "Costs at least, in dollars")
            _text("field", "Metadata", placeholder="key=value")
            _text("task", "Task")


def _finding_labels(found: list[FindingRow]) -> list[str]:
    kinds = Counter((SEVERITIES.index(finding.severity), finding.rule) for finding in found)  # type: ignore[arg-type]
    return [f"{palette.SYMBOL[SEVERITIES[rank]]} {rule}" for rank, rule in sorted(kinds)]


def _table(ids: list[str]) -> list[str]:
    """Draws a page of the list, and returns the ids that are ticked."""
    import pandas as pd

    db, table = library().db, st.container()
    pages = -(-len(ids) // _PAGE_ROWS)
    number = st.pagination(pages, key=f"page_of_{pages}_{ids[0]}") if pages > 1 else 1
    shown = st.session_state["shown_ids"] = ids[(number - 1) * _PAGE_ROWS : number * _PAGE_ROWS]
    by_id = {row.id: row for row in listing.rows(db, listing.Filter(project(), ids=tuple(shown), replays=True))}
    rows: list[TranscriptRow] = [by_id[name] for name in shown if name in by_id]
    st.session_state["shown_ids"] = shown = [row.id for row in rows]
    found = findings.active(db, project(), [row.pk for row in rows])
    labels = [_finding_labels(found[row.pk]) for row in rows]
    frame = pd.DataFrame(
        {
            "Transcript": [row.title for row in rows],
            "Outcome": [[f"{palette.SYMBOL[row.outcome]} {row.outcome}"] if row.outcome else [] for row in rows],
            "Findings": labels,
            "Decisions": [row.decisions for row in rows],
            "Tokens in": [figures.input_tokens(row) for row in rows],
            "Cost": [figures.cost(row) for row in rows],
            "Model": [row.model or "" for row in rows],
            "Source id": [row.source_id for row in rows],
        }
    )
    column, chips = st.column_config, sorted({label for row in labels for label in row})
    tints = {palette.SYMBOL[severity]: palette.BADGE[severity] for severity in SEVERITIES}
    event = table.dataframe(
        frame,
        key=f"table_{hash(tuple(shown))}",
        hide_index=True,
        row_height=30,
        height=min(38 + 30 * len(rows), 2000),
        on_select="rerun",
        alt="Transcripts",
        column_config={
            "Transcript": column.ButtonColumn(width=400, type="tertiary", alignment="left", key="opened_row"),
            "Outcome": column.MultiselectColumn(width=85, options=["✓ passed", "✕ failed"], color=["green", "red"]),
            "Findings": column.MultiselectColumn(
                width=290, options=chips, color=[tints[chip[0]] for chip in chips] or None
            ),
            "Decisions": column.NumberColumn(width=75),
            "Tokens in": column.TextColumn(width=75, alignment="right", help="~ marks an estimate"),
            "Cost": column.TextColumn(width=75, alignment="right"),
            "Model": column.TextColumn(width=110),
            "Source id": column.TextColumn(width=80),
        },
    )
    return [shown[row] for row in event.selection.rows]
