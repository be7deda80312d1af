"""The Settings section for the user's real tools, and their contract tests."""

from dataclasses import replace

import streamlit as st

from storage.model import StudioError, to_json
from studio.replay.playback import contracts, live_tools
from studio.replay.playback.contracts import Check
from studio.replay.playback.live_tools import Kind, Source
from studio.text import figures
from studio.ui.session import library, project
from studio.ui.text import literal, plain

_KINDS: dict[Kind, tuple[str, str]] = {
    "mcp-url": ("MCP server at a URL", "http://127.0.0.1:8000/mcp"),
    "mcp-command": ("MCP server from a command", "python my_server.py"),
    "python": ("Python functions", "/path/to/tools.py, or tools.py:search,get_order"),
}
_MARKS = {"passed": "✓ passed", "failed": "✕ failed", "skipped": "– skipped"}


def section() -> None:
    st.caption(
        "A replay that goes where the recording did not can call your real tools. A source is off until you switch "
        "it on, and every call needs your approval unless the tool is known only to read."
    )
    sources = live_tools.saved(library().db, project())
    for source in sources:
        key = plain(f"{project()}:{source.kind}:{source.target}:{source.token_env}:{source.variables}")
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            where = source.target + (f", with {', '.join(source.variables)}" if source.variables else "")
            st.markdown(f"**{_KINDS[source.kind][0]}**  \n{literal(where)}", width="stretch")
            switched = [replace(each, enabled=not each.enabled) if each == source else each for each in sources]
            st.toggle("On", source.enabled, f"live_on_{key}", on_change=_save, args=(switched,))
            st.button("Remove", f"live_remove_{key}", on_click=_save, args=([s for s in sources if s != source],))
    if st.button("Add a source", icon=":material/add:"):
        _add(sources)
    if any(source.enabled for source in sources):
        _contract_tests()


def _save(sources: list[Source]) -> None:
    live_tools.save(library().db, project(), sources)
    st.session_state.pop(f"contract_{project()}", None)


@st.dialog("Live tools")
def _add(sources: list[Source]) -> None:
    kind = st.radio("Kind", list(_KINDS), format_func=lambda kind: _KINDS[kind][0], label_visibility="collapsed")
    with st.form("live_source", border=False):
        target = st.text_input("Where", placeholder=_KINDS[kind][1])
        token = "" if kind == "python" else st.text_input("Environment variable that holds its token, if it needs one")
        label = "Environment variables to pass on to it, by name"
        names = st.text_input(label, placeholder="DATABASE_URL, REGION") if kind == "mcp-command" else ""
        if kind != "mcp-url":
            st.caption("Once switched on, this runs on the studio's machine with your rights.")
        if not st.form_submit_button("Add", type="primary"):
            return
    try:
        new = Source(kind, target.strip(), token.strip() or None, variables=tuple(names.replace(",", " ").split()))
    except StudioError as error:
        st.error(literal(str(error)))
        return
    _save([*(source for source in sources if replace(source, enabled=False) != new), new])
    st.rerun()


def _contract_tests() -> None:
    st.subheader("Contract tests", anchor=False)
    st.caption(
        "With no model: arguments from your transcripts work, invalid ones get an error that names them, "
        "and a search that finds nothing is not an error."
    )
    key = f"contract_{project()}"
    if st.button("Run the checks that only read", type="primary"):
        st.session_state[key] = first = _run(None)
        # Approved calls keep their rows, or the next call would slide under the pointer of a double click.
        st.session_state[f"{key}_writes"] = [
            r.check for r in first if r.status == "skipped" and r.check.arguments is not None
        ]
    if (results := st.session_state.get(key)) is None:
        return
    st.markdown(" · ".join(f"{number} {status}" for status, number in contracts.counts(results).items()))
    rows = [
        {"Status": _MARKS[r.status], "Tool": r.check.tool, "Check": r.check.title, "Why": r.reason, "Result": r.result}
        for r in results
    ]
    st.dataframe([{name: plain(cell) for name, cell in row.items()} for row in rows], hide_index=True)
    unsent = [r.check for r in results if r.status == "skipped"]
    if waiting := st.session_state[f"{key}_writes"]:
        st.markdown(f"**{figures.count(len(waiting), 'call')} may change real data**")
        st.caption("If a tool only reads, say so under Budgets and rules.")
    for check in waiting:
        call = plain(f"{check.tool}({to_json(check.arguments)})")
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.button(
                "Approve and call",
                f"approve_{check.title}_{call}",
                on_click=_approve,
                args=(key, check),
                disabled=check not in unsent,
            )
            st.code(call, None, wrap_lines=True)


def _run(approved: Check | None) -> list[contracts.Checked]:
    if (live := live_tools.connect(library().db, project())) is None:
        return []
    with live:
        checks = [approved] if approved else contracts.from_project(library(), project(), live)
        return list(contracts.run_checks(live, checks, lambda check: check is approved))


def _approve(key: str, check: Check) -> None:
    results = st.session_state[key]
    # A click can arrive twice, so the call is struck off before it is made.
    for at, result in enumerate(results):
        if result.check is check and result.status == "skipped":
            results[at] = contracts.Checked(check, "failed", "It was interrupted, and may have run.")
            try:
                results[at] = next(iter(_run(check)), result)
            except StudioError as error:
                results[at] = replace(result, reason=str(error))
