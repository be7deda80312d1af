"""The edits in progress, which outlive the widgets that show them, and the widgets that every tab uses."""

import html
import json
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from storage.model import Decision, Json, JsonObject, StudioError, digest
from studio.library import Opened
from studio.replay.diffs import diff
from studio.replay.edits import Edits, read_json
from studio.ui import parts
from studio.ui.text import literal, plain

_CONTEXT_CHARS, _SHOWN_CHARS = 160, 20_000
_TAGS = {"same": "span", "removed": "del", "added": "ins"}


@dataclass
class Draft:
    """One for each transcript in a session."""

    edits: Edits = field(default_factory=Edits)
    unreadable: dict[str, tuple[str, str]] = field(default_factory=dict)  # by field: what was typed, and its fault
    generation: int = 0  # in the widgets' keys, so that they start afresh when something else changes the edits
    places: dict[str, Any] = field(default_factory=dict)  # what each chooser stands at
    paying: threading.Lock = field(default_factory=threading.Lock)

    def load(self, edits: Edits) -> None:
        self.edits, self.unreadable, self.generation = edits, {}, self.generation + 1


@dataclass(frozen=True)
class Desk:
    """What a tab of the editor works on."""

    opened: Opened
    decision: Decision
    draft: Draft

    def key(self, name: str) -> str:
        return f"edit_{digest(f'{self.opened.row.id} {self.decision.step} {self.draft.generation} {name}')}"

    def on_change(self, name: str, change: Callable[[Any], Edits | None]) -> dict[str, Any]:
        """The arguments that make a widget write its value into the edits."""
        key = self.key(name)

        def write() -> None:
            if (edits := change(st.session_state[key])) is not None:
                self.draft.edits = edits

        return {"key": key, "on_change": write}

    def text_area(
        self, label: str, name: str, recorded: str, current: str, change: Callable[[str], Edits], **options: Any
    ) -> None:
        st.text_area(label, _shown(current), **self.on_change(name, lambda v: change(_typed(recorded, v))), **options)

    def json_area(
        self, label: str, name: str, current: Json, change: Callable[[JsonObject], Edits], **options: Any
    ) -> None:
        """`name` says which field it is in a sentence."""
        unreadable = self.draft.unreadable

        def read(text: str) -> Edits | None:
            try:
                if not isinstance(value := read_json(text.strip() or "{}"), dict):
                    raise StudioError("It must be a JSON object.")
            except StudioError as error:
                unreadable[name] = (text, str(error))
                return None
            unreadable.pop(name, None)
            return change(value)

        text, fault = unreadable.get(name, (indented(current), ""))
        with st.container(key=f"mono_{self.key(name)}"):
            st.text_area(label, plain(text), **self.on_change(name, read), **options)
        if fault:
            st.error(literal(fault), icon=":material/error:")


def draft_of(opened: Opened) -> Draft:
    draft: Draft = st.session_state.setdefault("editor_drafts", {}).setdefault(opened.row.id, Draft())
    return draft


def indented(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _shown(text: str) -> str:
    return re.sub(r"\r\n?", "\n", plain(text))


def _typed(recorded: str, value: str) -> str:
    """A text box has only one kind of line end, which must not become part of the edit."""
    if value == _shown(recorded):
        return recorded
    return value.replace("\n", "\r\n") if "\r\n" in recorded and "\n" not in recorded.replace("\r\n", "") else value


def show_diff(*pairs: tuple[str, str]) -> None:
    """Draws each (old, new) that differs, with long unchanged stretches folded."""
    blocks = []
    for old, new in [(old, new) for old, new in pairs if old != new]:
        pieces = [
            (_TAGS[kind], _folded(text, _CONTEXT_CHARS if kind == "same" else _SHOWN_CHARS))
            for kind, text in diff(old, new)
        ]
        blocks.append("".join(f"<{tag}>{html.escape(plain(text))}</{tag}>" for tag, text in pieces))
    if blocks:
        st.html(f'<div class="edit-diff">{"".join(f"<div>{block}</div>" for block in blocks)}</div>')


def _folded(text: str, edge: int) -> str:
    hidden = len(text) - 2 * edge
    return f"{text[:edge]} ⋯ {hidden:,} characters ⋯ {text[-edge:]}" if hidden > edge else text


def show_findings(findings: Sequence[parts.Found], key: str) -> None:
    if findings:
        st.container(key=f"findings_{key}").markdown("\n\n".join(map(parts.finding, findings)))


def token_change(before: int, after: int) -> str:
    return f"~{before:,} tokens" if before == after else f"~{before:,} → ~{after:,} tokens ({after - before:+,})"
