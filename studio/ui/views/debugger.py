"""One transcript: the timeline, and below its header the costs, a comparison, the details or the editor."""

import streamlit as st

from storage import findings, listing, results, transcripts
from storage.model import JsonObject
from studio.ui import links, list_filter
from studio.ui.session import library, project, use_project
from studio.ui.timeline import timeline

_KEY = "timeline"
_PLACE = ("t", "step", "view", "tool")
_VIEWS = ("timeline", "costs", "compare", "details", "edit")
_NEIGHBOURS_EACH_SIDE = 50


def page() -> None:
    state = st.session_state
    if "t" not in st.query_params and not _resume():
        st.subheader("No transcript to debug yet")
        links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
        return
    place = {name: st.query_params.get(name) for name in _PLACE}
    row = transcripts.row(library().db, place["t"] or "")
    if row.project != project():
        use_project(row.project)
        st.query_params["project"] = row.project
        st.rerun()
    # An address that the component did not ask for is a visit: a link, or the browser's Back.
    if place != state.get("debugger_place"):
        state["debugger_visit"] = state.get("debugger_visit", 0) + 1
    state["debugger_place"] = state["last_opened"] = place
    view = place["view"] if place["view"] in _VIEWS else "timeline"

    data = {
        **place,
        **_neighbours(row.id),
        "view": view,
        "find": st.query_params.get("find"),
        "blind": view == "timeline" and "blind" in st.query_params,
        "visit": state["debugger_visit"],
        "handled": state.get("debugger_handled", 0),
        "version": state.get("debugger_silencings", 0),
        "revision": [row.id, f"{row.revision} {results.key(library().db, row)}"],
    }
    timeline(data, _KEY, _handle_events)
    if view != "timeline":
        _native_view(view, row.id, place["step"], place["tool"])


def _resume() -> bool:
    """With no transcript in the address, goes back to the last one, or else to the first."""
    last = st.session_state.get("last_opened") or {}
    kept = listing.Filter(project(), ids=(last.get("t", ""),), replays=True)
    if not listing.ids(library().db, kept):
        last = {"t": next(iter(listing.ids(library().db, listing.Filter(project()))), None)}
    st.query_params.update({name: value for name, value in last.items() if value})
    return bool(last["t"])


def _neighbours(transcript_id: str) -> JsonObject:
    """The transcripts around this one, in the list that the user came from."""
    ids = st.session_state.get("listed_ids", ())
    if transcript_id not in ids:
        ids = st.session_state["listed_ids"] = listing.ids(library().db, *list_filter.from_params({}))
    if transcript_id not in ids:
        return {"neighbours": [], "first": 0, "total": 0}
    at = ids.index(transcript_id)
    first = max(0, at - _NEIGHBOURS_EACH_SIDE)
    return {"neighbours": ids[first : at + _NEIGHBOURS_EACH_SIDE], "first": first, "total": len(ids)}


def _handle_events() -> None:
    state, db = st.session_state, library().db
    for event in state[_KEY].get("outbox") or ():
        if event["number"] <= state.get("debugger_handled", 0):
            continue
        state["debugger_handled"] = event["number"]
        if action := event.get("action"):
            finding = event["finding"]
            if action in ("dismiss", "restore"):
                row = transcripts.row(db, finding["transcript"])
                findings.set_dismissed(db, row, finding["key"], action == "dismiss")
            else:
                findings.set_muted(db, project(), finding["rule"], finding["tool"] or "", action == "mute")
            state["debugger_silencings"] = state.get("debugger_silencings", 0) + 1
        params = links.query(**{name: event.get(name) for name in _PLACE}, blind=1 if event["blind"] else None)
        state["debugger_place"] = {name: params.get(name) for name in _PLACE}
        st.query_params.from_dict(params)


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
