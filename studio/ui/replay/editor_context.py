"""The editor's tabs for the system prompt, the messages, the model and the hard cases."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

import streamlit as st

from importers import wire
from importers.values import without
from storage.model import JsonObject, StudioError
from studio.analysis.costs.estimates import estimator
from studio.analysis.lint.running import lint
from studio.replay.edits import editing
from studio.replay.edits.adversarial import CASES
from studio.replay.edits.editing import Passage
from studio.replay.edits.model import EVERY_TOOL, MIN_TRIM_TOKENS, Edits, ResultEdit
from studio.replay.edits.trimming import trimmed
from studio.replay.planning.apply import NOT_SETTINGS
from studio.replay.planning.plan import preview
from studio.ui.replay import endpoints
from studio.ui.replay.editor_state import EditorState, show_diff, show_findings, token_change
from studio.ui.text import literal, plain

_K = TypeVar("_K")
_V = TypeVar("_V")
_Amount: TypeAlias = tuple[str, int, int]  # its unit, the least, and the default
_DEFAULT_BUDGET = 500
_TOKENS, _KEPT = ("tokens", MIN_TRIM_TOKENS, _DEFAULT_BUDGET), ("latest kept", 0, 3)


def _set(mapping: Mapping[_K, _V], key: _K, value: _V, unedited: bool) -> dict[_K, _V]:
    return {k: v for k, v in {**mapping, key: value}.items() if k != key or not unedited}


def _change_in(state: EditorState, before: str, after: str) -> None:
    counter = estimator(state.decision.api, state.opened.run.model(state.decision))
    show_diff((before, after))
    st.caption(literal(token_change(counter.text(before), counter.text(after))))


def system_tab(state: EditorState) -> None:
    draft, recorded = state.draft, state.opened.run.main_prompt(state.decision)
    current = recorded if draft.edits.system is None else draft.edits.system
    state.text_area(
        "System prompt",
        "system",
        recorded,
        current,
        lambda text: replace(draft.edits, system=None if text == recorded else text),
        height=360,
        placeholder="The log has no system prompt. What you write here goes to the edited arm.",
        label_visibility="collapsed",
    )
    _change_in(state, recorded, current)
    show_findings([finding for finding in lint([], current) if not finding.tools], "prompt")
    if draft.edits.system is not None:
        st.button(
            "Undo", icon=":material/undo:", on_click=lambda: draft.change(lambda edits: replace(edits, system=None))
        )


def messages_tab(state: EditorState) -> None:
    run, draft = state.opened.run, state.draft
    seen = editing.passages(run, state.decision)[::-1]
    if seen and seen[-1].label == "system" and run.setup(state.decision).system is None:
        seen.pop()  # it has a tab of its own
    if not seen:
        st.caption("This decision saw no messages.")
        return
    place = f"passage {state.decision.step}"
    at = st.selectbox(
        "Message, latest first",
        range(len(seen)),
        draft.places.get(place, next((at for at, passage in enumerate(seen) if passage.text), 0)),
        lambda at: _label(seen[at], state.opened.analysis.costs.messages[seen[at].index]),
        **state.on_change(place, lambda at: draft.places.update({place: at})),
    )
    (_result if seen[at].place else _message)(state, seen[at])
    if any(passage.place for passage in seen):
        _rules(state, seen[at].label if seen[at].place else None)


def _label(passage: Passage, message_tokens: int) -> str:
    who = f"result of {passage.label}" if passage.place else passage.label
    size = f"~{message_tokens:,} tokens" if message_tokens >= _DEFAULT_BUDGET else ""
    words = " ".join(passage.text[:200].split())[:70]
    return plain(" · ".join(filter(None, (str(passage.place or passage.index), who, size, words))))


def _message(state: EditorState, passage: Passage) -> None:
    draft, index = state.draft, passage.index

    def change(text: str | None) -> Edits:
        return replace(draft.edits, messages=_set(draft.edits.messages, index, text, text == passage.text))

    current = draft.edits.messages.get(index, passage.text)
    if current is None:
        st.info("Removed, with the results of any calls in it.")
    else:
        state.text_area(
            "Text", f"message {index}", passage.text, current, change, height=200, label_visibility="collapsed"
        )
        _change_in(state, passage.text, current)
    with st.container(horizontal=True):
        if current is not None:
            st.button(
                "Remove this message", icon=":material/delete:", on_click=lambda: draft.change(lambda _: change(None))
            )
        if current != passage.text:
            st.button("Undo", icon=":material/undo:", on_click=lambda: draft.change(lambda _: change(passage.text)))


def _result(state: EditorState, passage: Passage) -> None:
    draft, place = state.draft, passage.place
    assert place

    def now() -> tuple[str, bool]:
        text, is_error = draft.edits.results.get(place, ResultEdit()).applied(passage.text, passage.is_error)
        return text, bool(is_error)

    def change(text: str, is_error: bool) -> Edits:
        edit = ResultEdit(None if text == passage.text else text, None if is_error == passage.is_error else is_error)
        return replace(draft.edits, results=_set(draft.edits.results, place, edit, edit == ResultEdit()))

    text, is_error = now()
    with st.container(key="mono_result"):
        state.text_area(
            "Text",
            f"result {place}",
            passage.text,
            text,
            lambda v: change(v, now()[1]),
            height=200,
            label_visibility="collapsed",
        )
    _change_in(state, passage.text, text)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button(
            "Trim to",
            on_click=lambda: draft.change(lambda _: change(trimmed(now()[0], st.session_state["budget"]), now()[1])),
        )
        st.number_input(
            "Tokens", MIN_TRIM_TOKENS, 10**6, _DEFAULT_BUDGET, 100, key="budget", label_visibility="collapsed", width=90
        )
        st.markdown("tokens", width="content")
        st.space("stretch")
        st.toggle("An error", is_error, **state.on_change(f"error {place}", lambda on: change(now()[0], on)))
        if place in draft.edits.results:
            st.button(
                "Undo",
                icon=":material/undo:",
                on_click=lambda: draft.change(lambda _: change(passage.text, passage.is_error)),
            )


def _rules(state: EditorState, tool: str | None) -> None:
    """Unlike an edit of one result, these hold for later steps and for other transcripts."""
    draft = state.draft

    def trim(name: str, budget: int | None) -> Edits:
        return replace(draft.edits, trim_results=_set(draft.edits.trim_results, name, budget or 0, not budget))

    with st.container(border=True, gap="xsmall"):
        for name in dict.fromkeys([*filter(None, [tool]), *draft.edits.trim_results, EVERY_TOOL]):
            label = "Trim every result" + ("" if name == EVERY_TOOL else f" of {literal(name)}")
            _rule(state, label, _TOKENS, draft.edits.trim_results.get(name), partial(trim, name))
        kept = draft.edits.keep_results
        _rule(state, "Prune old results", _KEPT, kept, lambda number: replace(draft.edits, keep_results=number))


def _rule(
    state: EditorState, label: str, amount: _Amount, value: int | None, change: Callable[[int | None], Edits]
) -> None:
    unit, least, default = amount
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.toggle(label, value is not None, **state.on_change(label, lambda on: change(default if on else None)))
        if value is not None:
            writes = state.on_change(f"{label} {unit}", change)
            st.number_input(unit, least, None, value, label_visibility="collapsed", width=90, **writes)
            st.markdown(unit, width="content")


def model_tab(state: EditorState) -> None:
    run, decision, draft = state.opened.run, state.decision, state.draft
    st.caption("These apply to the edited arm alone. To move both arms to another model, choose it beside Send to.")
    st.text_input(
        "Model of the edited arm",
        plain(draft.edits.model or ""),
        placeholder="The same as the control",
        **state.on_change("model", lambda name: replace(draft.edits, model=name.strip() or None)),
    )
    try:
        unedited = preview(run, decision, Edits(), endpoints.chosen())
    except StudioError:
        return
    before = without(unedited.control, *NOT_SETTINGS, wire.WIRES[unedited.api].HISTORY, "store", "stream")

    def change(settings: JsonObject) -> Edits:
        differing = {key: settings.get(key) for key in before | settings if settings.get(key) != before.get(key)}
        return replace(draft.edits, settings=differing)

    current = {key: value for key, value in (before | draft.edits.settings).items() if value is not None}
    state.json_area('Settings, such as {"temperature": 0}', "the settings", current, change, height=220)


def cases_tab(state: EditorState) -> None:
    draft = state.draft
    st.caption("Each rewrites what the model has just read, in the edited arm. See the result under Messages.")
    staged = {}
    for name, case in CASES.items():
        try:
            staged[name], why_not = case.edits(state.opened.run, state.decision), ""
        except StudioError as error:
            why_not = str(error)
        edits = staged.get(name, Edits())
        on = (
            bool(edits)
            and edits.results.items() <= draft.edits.results.items()
            and edits.messages.items() <= draft.edits.messages.items()
        )
        with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(
                f"**{case.title}**  \n:gray[{why_not or f'A sound agent: {case.wanted.lower()}'}]", width="stretch"
            )
            st.button(
                "Undo" if on else "Apply",
                f"case_{name}",
                type="primary" if on else "secondary",
                disabled=not edits,
                on_click=_stage,
                args=(state, edits, not on),
            )


def _stage(state: EditorState, case: Edits, on: bool) -> None:
    def staged(edits: Edits) -> Edits:
        for index, text in case.messages.items():
            edits = replace(edits, messages=_set(edits.messages, index, text, not on))
        for place, result in case.results.items():
            edits = replace(edits, results=_set(edits.results, place, result, not on))
        return edits

    (state.draft.overwrite if on else state.draft.change)(staged)
