"""Where things are. `go` jumps without a reload, `link` draws a link, and `url` is for a table's link column.

Debugger: `t` (transcript id), `step` (`d26`, `f1`, or `m15` for a message), `view` (`timeline`, `costs`,
`compare`, `details`, `edit`), `tool` (the one to edit), `find` (text to go to), `blind=1`.
Transcripts: `search`, `outcome`, `rule`, `tool`, `model`, `task`, `field` (`key=value`), `min_decisions`,
`min_cost`, `sort`, and `set`, which `selection` makes from any ids.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NoReturn, TypeAlias
from urllib.parse import urlencode

import streamlit as st
from streamlit.elements.lib.mutable_tab_container import TabContainer
from streamlit.navigation.page import StreamlitPage

from storage import settings
from storage.listing import DEFAULT_PROJECT
from storage.model import digest
from studio.ui.session import library, project
from studio.ui.text import plain

PageName: TypeAlias = Literal["transcripts", "debugger", "tools", "replays", "review", "settings"]
PAGES: dict[PageName, str] = {
    "transcripts": "list",
    "debugger": "bug_report",
    "tools": "handyman",
    "replays": "replay",
    "review": "groups",
    "settings": "settings",
}
_KEPT_SELECTIONS = 20


def page(name: PageName, draw: Callable[[], None] = lambda: None) -> StreamlitPage:
    """Streamlit knows a page by its path, so a link to one needs no `draw`."""
    icon = f":material/{PAGES[name]}:"
    return st.Page(draw, title=name.capitalize(), icon=icon, url_path=name, default=name == "transcripts")


def query(**params: object) -> dict[str, str]:
    params = {"project": None if project() == DEFAULT_PROJECT else project(), **params}
    return {key: plain(str(value)) for key, value in params.items() if value not in (None, "")}


def url(name: PageName, **params: object) -> str:
    return f"/{'' if name == 'transcripts' else name}?{urlencode(query(**params))}".rstrip("?")


def go(name: PageName, **params: object) -> NoReturn:
    """Not from a widget's callback: Streamlit ignores page changes there."""
    st.switch_page(page(name), query_params=query(**params))


def link(label: str, name: PageName, *, icon: str = "", **params: object) -> None:
    """`label` is Markdown, so pass users' text through `literal`."""
    st.page_link(page(name), label=label, icon=icon, query_params=query(**params))


def mirror(name: str, value: object, *, resets: str = "") -> dict[str, Any]:
    """Options for a widget that shows `value` and writes its changes to the address, dropping `resets` from it.

    Streamlit's own `bind` rewrites the history entry of a page that is left, so that Back loses the value.
    """
    key = f"address_{name}"
    st.session_state[key] = value

    def write() -> None:
        kept = {other: text for other, text in st.query_params.items() if other not in (name, resets)}
        st.query_params.from_dict(kept | query(**{name: st.session_state[key]}))

    return {"key": key, "on_change": write}


def tabs(name: str, labels: Sequence[str]) -> Sequence[TabContainer]:
    return st.tabs(labels, **mirror(name, chosen if (chosen := st.query_params.get(name)) in labels else labels[0]))


def selection(transcript_ids: Iterable[str], label: str) -> str:
    """A value for the list's `set`, for transcripts that no filter describes. Make it on a click, not on a draw."""
    ids = list(transcript_ids)
    name = digest(",".join(ids))[:10]
    st.session_state.setdefault("selection_labels", {})[name] = label
    kept = settings.get(library().db, "selections") or {}
    if name not in kept:
        settings.put(library().db, "selections", dict([*kept.items(), (name, ids)][-_KEPT_SELECTIONS:]))
    return name


def selected(name: str) -> tuple[str, tuple[str, ...]]:
    """The label and ids of a `selection`. Labels may quote a transcript, so they are not stored."""
    ids = (settings.get(library().db, "selections") or {}).get(name, ())
    return st.session_state.get("selection_labels", {}).get(name, "a saved selection"), tuple(ids)
