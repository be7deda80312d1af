"""The edits in progress, which outlive the widgets that show them, and the widgets that every tab uses."""

import html
import json
import re
import threading
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import streamlit as st

from storage import edit_sets
from storage.model import Decision, Finding, Json, JsonObject, StudioError, digest
from storage.tables.edit_sets import DraftRow
from studio.library import Opened
from studio.replay.edits import editing
from studio.replay.edits.model import Edits, read_json
from studio.replay.planning.plan import fitted
from studio.text.diffs import diff
from studio.ui import parts
from studio.ui.replay.fields import Fields
from studio.ui.session import library
from studio.ui.text import literal, plain

_CONTEXT_CHARS, _SHOWN_CHARS = 160, 20_000
_KEPT_EDITS = 10
_TAGS = {"same": "span", "removed": "del", "added": "ins"}


@dataclass
class Draft:
    """A transcript's edits. Each change is stored, so a reload or another tab finds them."""

    transcript_id: str
    edits: Edits = field(default_factory=Edits)
    unreadable: dict[str, list[str]] = field(default_factory=dict)  # by field: what was typed, and its fault
    replaced: list[Edits] = field(default_factory=list)  # edits that others took the place of, the latest last
    form: JsonObject = field(default_factory=dict)  # the fields beside Send
    generation: int = 0  # in the widgets' keys, so that they start afresh when something else changes the edits
    changes_elsewhere: int = 0  # how often another tab has changed it
    places: dict[str, Any] = field(default_factory=dict)  # what each chooser stands at
    paying: threading.Lock = field(default_factory=threading.Lock)

    def change(self, change: Callable[[Edits], Edits], drops: Container[str] = ()) -> None:
        """Starts from the stored edits, so that it keeps what another tab has done meanwhile.

        `drops` are the fields whose half-typed JSON goes.
        """
        self.catch_up()
        self.edits, self.generation = change(self.edits), self.generation + 1
        self.unreadable = {name: typed for name, typed in self.unreadable.items() if name not in drops}
        self.store()

    def overwrite(self, change: Callable[[Edits], Edits], drops: Container[str] = ()) -> None:
        """As `change`, for what overwrites the user's own work, which `bring_back` can then restore."""

        def keeping(old: Edits) -> Edits:
            if old and change(old) != old:
                self.replaced = [*self.replaced, old][-_KEPT_EDITS:]
            return change(old)

        self.change(keeping, drops)

    def load(self, edits: Edits) -> None:
        self.overwrite(lambda _: edits, self.unreadable)

    def bring_back(self) -> None:
        self.change(lambda edits: self.replaced.pop() if self.replaced else edits)

    def undo_tool(self, name: str) -> None:
        """After a model's rewrite or a removal, back to what the user had written; otherwise back to the recording."""

        def undone(edits: Edits) -> Edits:
            edit = edits.tools.get(name)
            overwritten = edit is None or edit.merge_into or edit.drafted_by
            if overwritten and self.replaced and self.replaced[-1].tools.get(name, edit) != edit:
                return replace(edits, tools={**edits.tools, name: self.replaced.pop().tools[name]})
            return editing.without_tool(edits, name)

        self.change(undone, [parameters_of(name)])

    def fill_in(self, values: JsonObject) -> None:
        self.catch_up()
        self.form = self.form | values
        self.store()

    def store(self) -> None:
        row = DraftRow(
            transcript_id=self.transcript_id,
            edits=self.edits.to_json(),
            unreadable=self.unreadable,
            replaced=[edits.to_json() for edits in self.replaced],
            form=self.form,
            changed_at=time.time(),
        )
        edit_sets.put(library().db, row)

    def catch_up(self) -> None:
        row = edit_sets.draft(library().db, self.transcript_id)
        stored = (Edits.from_json(row.edits), row.unreadable) if row else (Edits(), {})
        self.replaced, form = ([*map(Edits.from_json, row.replaced)], row.form) if row else ([], {})
        if stored != (self.edits, self.unreadable) or form != self.form:
            self.changes_elsewhere += 1
            self.generation += stored != (self.edits, self.unreadable)
            (self.edits, self.unreadable), self.form = stored, form

    @property
    def fault(self) -> str:
        return f"Correct the JSON in {' and '.join(self.unreadable)} to replay." if self.unreadable else ""


@dataclass(frozen=True)
class EditorState:
    """What a tab of the editor works on."""

    opened: Opened
    decision: Decision
    draft: Draft

    @property
    def edits(self) -> Edits:
        """Those that bear on this decision."""
        return fitted(self.draft.edits, self.opened.run, self.decision)

    @cached_property
    def found(self) -> list[Finding]:
        return editing.findings_at(library().findings(self.opened), self.decision)

    @property
    def fields(self) -> Fields:
        return Fields("run", self.draft.form, lambda name, value: self.draft.fill_in({name: value}))

    def key(self, name: str) -> str:
        return f"edit_{digest(f'{self.opened.row.id} {self.decision.step} {self.draft.generation} {name}')}"

    def on_change(self, name: str, change: Callable[[Any], Edits | None]) -> dict[str, Any]:
        """The arguments that make a widget write its value into the edits."""
        key = self.key(name)

        def write() -> None:
            self.draft.catch_up()
            if (edits := change(st.session_state[key])) is not None:
                self.draft.edits = edits
            self.draft.store()

        return {"key": key, "on_change": write}

    def text_area(
        self, label: str, name: str, recorded: str, current: str, change: Callable[[str], Edits], **options: Any
    ) -> None:
        st.text_area(label, _shown(current), **self.on_change(name, lambda v: change(_typed(recorded, v))), **options)

    def json_area(
        self, label: str, name: str, current: Json, change: Callable[[JsonObject], Edits], **options: Any
    ) -> None:
        """`name` says which field it is in a sentence."""
        draft = self.draft

        def read(text: str) -> Edits | None:
            try:
                if not isinstance(value := read_json(text.strip() or "{}"), dict):
                    raise StudioError("It must be a JSON object.")
            except StudioError as error:
                draft.unreadable[name] = [text, str(error)]
                return None
            draft.unreadable.pop(name, None)
            return change(value)

        text, fault = draft.unreadable.get(name, (indented(current), ""))
        with st.container(key=f"mono_{self.key(name)}"):
            st.text_area(label, plain(text), **self.on_change(name, read), **options)
        if fault:
            st.error(literal(fault), icon=":material/error:")


def parameters_of(tool: str) -> str:
    """The name of the field that holds a tool's schema."""
    return f"the parameters of {tool}"


def draft_of(transcript_id: str) -> Draft:
    draft: Draft = st.session_state.setdefault("editor_drafts", {}).setdefault(transcript_id, Draft(transcript_id))
    draft.catch_up()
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
