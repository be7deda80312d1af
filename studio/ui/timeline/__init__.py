"""The timeline: one component in plain JS modules, which the server hands out as they are."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from storage.model import JsonObject

_MODULES = ("debugger", "viewer", "api", "chart", "detail", "dom", "findings", "json_tree", "messages", "rows")
# This code runs from a blob, which has no address to be relative to. Naming every module fetches them together.
_LOADER = f"""
const load = (name) => import(`${{location.origin}}/timeline/${{name}}.js`);
export default (await Promise.all({list(_MODULES)}.map(load)))[0].default;
"""
_STYLE = Path(__file__).with_name("viewer.css").read_text("utf-8")


def timeline(data: JsonObject | None, key: str, on_events: Callable[[], None]) -> None:
    """Events arrive in `st.session_state[key]["outbox"]`."""
    component = st.components.v2.component("timeline", css=_STYLE, js=_LOADER)
    component(key=key, data=data, on_outbox_change=on_events)


def preload() -> None:
    """Loads the scripts and draws nothing, so that the first transcript opens as fast as the next."""
    timeline(None, "preload", lambda: None)
