"""Where things are. `go` jumps without a reload, `link` draws a link, and `url` is for a table's link column.

The address is the whole state of a view, so a widget that changes what is shown takes `mirror` or `choice`.

Debugger: `t` (transcript id), `step` (`d26`, `f1`, or `m15` for a message), `view` (`timeline`, `costs`,
`compare`, `details`, `edit`), `tool` (the one to edit), `edits` (a saved set to load), `with` (the run to compare),
`among` (a search for it), `find` (text to go to), `blind=1`, and `list`, the parameters of the list that next and
previous follow.
Transcripts: those of `list_filter.PARAMS`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from secrets import token_hex
from typing import Any, Literal, NoReturn, TypeAlias
from urllib.parse import urlencode

import streamlit as st
from streamlit.elements.lib.mutable_tab_container import TabContainer
from streamlit.navigation.page import StreamlitPage

from storage import settings
from storage.listing import DEFAULT_PROJECT
from storage.model import StudioError, digest
from studio.ui.session import library, project
from studio.ui.text import plain

PageName: TypeAlias = Literal["transcripts", "debugger", "failures", "tools", "replays", "review", "settings"]
PAGES: dict[PageName, str] = {
    "transcripts": "list",
    "debugger": "bug_report",
    "failures": "troubleshoot",
    "tools": "handyman",
    "replays": "replay",
    "review": "groups",
    "settings": "settings",
}


def page(name: PageName, draw: Callable[[], None] = lambda: None) -> StreamlitPage:
    """Streamlit knows a page by its path, so a link to one needs no `draw`."""
    icon = f":material/{PAGES[name]}:"
    return st.Page(draw, title=name.capitalize(), icon=icon, url_path=name, default=name == "transcripts")


def query(**params: object) -> dict[str, str]:
    params = {"project": None if project() == DEFAULT_PROJECT else project(), **params}
    return {key: plain(str(value)) for key, value in params.items() if value not in (None, "") and value is not False}


def url(name: PageName, **params: object) -> str:
    return f"/{'' if name == 'transcripts' else name}?{urlencode(query(**params))}".rstrip("?")


def go(name: PageName, **params: object) -> NoReturn:
    """Not from a widget's callback: Streamlit ignores page changes there."""
    st.switch_page(page(name), query_params=query(**params))


def link(label: str, name: PageName, *, icon: str = "", **params: object) -> None:
    """`label` is Markdown, so pass users' text through `literal`."""
    st.page_link(page(name), label=label, icon=icon, query_params=query(**params))


@dataclass(frozen=True)
class _Drawn:
    """A widget that mirrors a parameter, as it was last drawn."""

    key: str
    value: object
    in_address: str | None
    resets: str = ""
    as_text: Callable[[Any], object] = str


def mirror(
    name: str, value: object, *, resets: str = "", as_text: Callable[[Any], object] = lambda value: value
) -> dict[str, Any]:
    """Options for a widget that shows `value` and writes its changes to the address, dropping `resets` from it.

    Streamlit's own `bind` rewrites the history entry of a page that is left, so that Back loses the value.
    """
    key = f"address_{name}"
    if key not in st.session_state or st.session_state[key] != value:  # or what is being typed would be thrown away
        st.session_state[key] = value
    return _writing_to_address(name, _Drawn(key, value, st.query_params.get(name), resets, as_text))


def _writing_to_address(name: str, widget: _Drawn) -> dict[str, Any]:
    st.session_state.setdefault("mirrored", {})[name] = widget
    return {"key": widget.key, "on_change": _write_address}


def _write_address() -> None:
    """From every widget on the page: after two quick changes the browser sends an address that lacks the first."""
    state = st.session_state
    widgets: dict[str, _Drawn] = {name: widget for name, widget in state["mirrored"].items() if widget.key in state}
    address: dict[str, object] = {**st.query_params, "scroll": None}
    address |= {name: widget.in_address for name, widget in widgets.items()}
    for name, widget in widgets.items():
        if state[widget.key] != widget.value:
            address |= {widget.resets: None, name: widget.as_text(state[widget.key])}
    st.query_params.from_dict(query(**address))


def choice(name: str, options: Sequence[str], default: str | None = None) -> dict[str, Any]:
    """`mirror` for a choice among `options`, of which the first is the default unless another is given."""
    asked = st.query_params.get(name)
    return mirror(name, asked if asked in options else default or options[0])


def tabs(name: str, labels: Sequence[str]) -> Sequence[TabContainer]:
    return st.tabs(labels, **choice(name, labels))


def pagination(name: str, pages: int) -> int:
    """Draws the control if there is more than one page, and returns the page's number, from 1."""
    asked = st.query_params.get(name, "")[:9]
    number = max(min(int(asked), pages), 1) if asked.isdecimal() else 1
    if pages > 1:
        # It always has a default, so Streamlit objects to setting its value. A new key moves it instead.
        drawn = st.session_state.get("mirrored", {}).get(name)
        key = drawn.key if drawn and st.session_state.get(drawn.key) == number else f"address_{name}_{token_hex(4)}"
        st.pagination(pages, default=number, **_writing_to_address(name, _Drawn(key, number, asked)))
    return number


def selection(transcript_ids: Iterable[str], about: str) -> dict[str, str]:
    """The list's parameters for transcripts that no filter describes. Make it on a click, not on a draw.

    `about` may quote a transcript, so it goes in the address and is not stored.
    """
    ids = list(transcript_ids)
    name = digest(",".join(ids))[:10]
    settings.put(library().db, f"selection {name}", ids)
    return {"set": name, "about": about}


def selected(name: str) -> tuple[str, ...]:
    if (ids := settings.get(library().db, f"selection {plain(name)}")) is None:
        raise StudioError("This address names a selection that was not made in this studio. Open Transcripts.")
    return tuple(ids)
