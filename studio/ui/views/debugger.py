"""One transcript: the timeline, and below its header the costs, a comparison, the details or the editor."""

from urllib.parse import parse_qsl

import streamlit as st

from storage import findings, listing, marks, paging, results, transcripts
from storage.model import JsonObject, StudioError
from studio.marks import values
from studio.ui import links, list_window, notices
from studio.ui.session import library, project, use_project
from studio.ui.text import literal
from studio.ui.timeline import timeline

_KEY = "timeline"
_VIEWS = ("costs", "compare", "details", "edit")  # those that Python draws


def page() -> None:
    """The component reads the address itself, and asks for a run only when Python has something to draw."""
    state, params = st.session_state, st.query_params
    resumed = "t" not in params
    if resumed and not _resume():
        st.subheader("No transcript to debug yet")
        links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
        return
    try:
        row = transcripts.row(library().db, params["t"])
    except transcripts.NotFound as error:
        if _neighbours(params["t"])["total"]:  # the component says so too, and keeps next and previous
            _timeline(params["t"], 0, "deleted", resumed=False)
        else:
            st.error(literal(str(error)), icon=":material/error:")
            links.link("Go to Transcripts", "transcripts", icon=":material/list:")
        return
    if row.project != project():
        use_project(row.project)
        params["project"] = row.project
        st.rerun()
    if row.id != params["t"]:
        notices.tell("That transcript has since joined this longer run, so an older link may open on another step.")
        params["t"] = row.id
        st.rerun()
    state["last_opened"] = {name: value for name, value in params.items() if name != "blind"}

    _timeline(row.id, row.revision, f"{results.key(library().db, row)} {row.outcome}", resumed=resumed)
    if (view := params.get("view")) in _VIEWS and "blind" not in params:
        with st.container(key="debugger_view"):
            _native_view(view, row.id, params.get("step"), params.get("tool"))
    else:  # drawing the page again would close a dialog of those views
        list_window.finish_search(_list_params())


def _timeline(transcript_id: str, revision: int, standing: str, *, resumed: bool) -> None:
    """When `revision` or `standing` changes, the component fetches the transcript again."""
    data = {
        **_neighbours(transcript_id),
        "address": st.query_params.to_dict(),  # so that the component is told of every change
        "resumed": resumed,
        "handled": st.session_state.get("debugger_handled", 0),
        "drawnRevision": revision,
        "revision": [transcript_id, f"{revision} {standing}"],
    }
    timeline(data, _KEY, _handle_events)


def _resume() -> bool:
    """With no transcript in the address, goes back to the last one, or else to the first."""
    last = st.session_state.get("last_opened") or {}
    kept = listing.Filter(project(), ids=(last.get("t", ""),), replays=True)
    if not listing.ids(library().db, kept):
        last = {"t": next(iter(paging.ids(library().db, listing.Filter(project()), "imported", 0, 1)), None)}
    if last["t"]:
        st.query_params.update(last)
    return bool(last["t"])


def _list_params() -> dict[str, str]:
    return dict(parse_qsl(st.query_params.get("list", "")))


def _neighbours(transcript_id: str) -> JsonObject:
    """The transcripts around this one, in the list that the address names."""
    try:
        window = list_window.around(_list_params(), transcript_id)
    except StudioError:
        window = None
    if not window or transcript_id not in window.ids:
        return {"neighbours": [], "first": 0, "total": 0}
    at = window.ids.index(transcript_id)
    first = max(0, at - list_window.NEIGHBOURS)
    ids = window.ids[first : at + list_window.NEIGHBOURS]
    return {"neighbours": ids, "first": window.start + first, "total": window.total, "soFar": window.so_far}


@notices.refusals()
def _handle_events() -> None:
    state, db = st.session_state, library().db
    for event in state[_KEY].get("outbox") or ():
        if event["number"] <= state.get("debugger_handled", 0):
            continue
        state["debugger_handled"] = event["number"]
        row, action = transcripts.row(db, event["transcript"]), event["action"]
        if action == "mark":
            _toggle_outcome(row.id, event["outcome"])
        elif action in ("dismiss", "restore"):
            findings.set_dismissed(db, row, event["key"], action == "dismiss")
        else:
            findings.set_muted(db, row.project, event["rule"], event["tool"] or "", action == "mute")


def _toggle_outcome(transcript_id: str, outcome: str) -> None:
    """The same key again takes the mark off, and what lay beneath it shows."""
    [mark] = values.as_marks(values.checked([(marks.OUTCOME, outcome)]), "key")

    def toggle(_: str, marked: marks.Marked) -> bool:
        standing = marked.standing().get(mark.key)
        if standing and (standing.source, standing.value) == (mark.source, mark.value):
            del marked.marks[mark.key, mark.source]
        else:
            marked.add(mark)
        return True

    marks.change(library().db, [transcript_id], toggle)


def _native_view(view: str, transcript_id: str, step: str | None, tool: str | None) -> None:
    opened = library().open(transcript_id)
    if view == "costs":
        from studio.ui.debugger.costs import costs

        costs(opened)
    elif view == "compare":
        from studio.ui.debugger.comparison import comparison

        comparison(opened)
    elif view == "details":
        from studio.ui.debugger.details import details

        details(opened)
    elif decision := opened.run.decision_near(step or ""):
        from studio.ui.replay.editor import editor

        editor(opened, decision, tool)
    else:
        st.info("This transcript has no model call to replay.")
