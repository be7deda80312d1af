"""Two runs side by side, from where they diverge."""

from collections.abc import Sequence
from functools import lru_cache

import streamlit as st

from studio.analysis.explain.align import Alignment, Move, Pair, align, forks
from studio.library import Opened
from studio.text.figures import count
from studio.ui import links, markup
from studio.ui.text import literal

_PAGE_ROWS, _LEAD_IN, _LISTED_CHANGES = 100, 2, 6
_SPEAKERS = {"system": "system", "user": "user", "assistant": "model"}


@lru_cache(maxsize=4)
def _aligned(left: Opened, right: Opened) -> Alignment:
    return align(left.run, right.run, forks(left.row.id, left.run, right.row.id, right.run))


def side_by_side(left: Opened, right: Opened, labels: tuple[str, str]) -> None:
    alignment = _aligned(left, right)
    pairs, diverges_at = alignment.pairs, alignment.diverges_at
    start = max(0, (diverges_at or 0) - _LEAD_IN)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_summary(alignment), width="stretch")
        offer = f"Show the {count(start, 'earlier step')}"
        if start and st.toggle(offer, **links.mirror("earlier", "earlier" in st.query_params, resets="from")):
            start = 0
        if len(pairs) - start > _PAGE_ROWS:
            pages = {
                str(first + 1): f"Steps {first + 1:,} to {min(first + _PAGE_ROWS, len(pairs)):,}"
                for first in range(start, len(pairs), _PAGE_ROWS)
            }
            in_address = links.choice("from", list(pages))
            start = (
                int(
                    st.selectbox(
                        "Steps",
                        list(pages),
                        format_func=pages.__getitem__,
                        label_visibility="collapsed",
                        width=220,
                        **in_address,
                    )
                )
                - 1
            )
    rows = []
    for at, pair in enumerate(pairs[start : start + _PAGE_ROWS], start):
        if at == diverges_at:
            rows.append(markup.row(["", "The runs diverge here", ""], "fork"))
        rows.append(_row(pair, left, right))
    markup.table([labels[0], "", labels[1]], rows, "compare")


def _summary(alignment: Alignment) -> str:
    if alignment.diverges_at is None:
        return "The two runs say and do the same."
    pair = alignment.pairs[alignment.diverges_at]
    tools = [move.tool for move in (pair.left, pair.right) if move and move.tool]
    if not pair.acts:
        return "The two runs do the same things, and differ only in words."
    if pair.relation in ("other arguments", "other result"):
        what = "is called with other arguments" if pair.relation == "other arguments" else "answers differently"
        return f"The first difference in what they do: {literal(tools[0])} {what}."
    if len(tools) == 2:
        return f"The first difference in what they do: {literal(tools[0])} against {literal(tools[1])}."
    side = "left" if pair.left and pair.left.tool else "right"
    return f"The first difference in what they do: only the {side} one calls {literal(tools[0])} here."


def _row(pair: Pair, left: Opened, right: Opened) -> markup.Markup:
    relation: str = pair.relation
    if relation == "one side":
        relation = "left only" if pair.left else "right only"
    style = "same" if relation == "same" else "differs" if pair.acts else "words"
    cells = [_cell(move, opened, pair.changed_paths) for move, opened in ((pair.left, left), (pair.right, right))]
    return markup.row([cells[0], relation, cells[1]], style)


def _cell(move: Move | None, opened: Opened, changed: Sequence[str]) -> str:
    if move is None:
        return ""
    body = _call(move, changed) if move.kind == "call" else [markup.text(move.text)]
    if move.origin:
        body.append(markup.text(f"{'Result' if move.kind == 'call' else 'Origin'}: {move.origin}", "quiet"))
    step = f"d{move.decision}" if move.decision else f"m{move.message}"
    link = markup.link(move.decision or _SPEAKERS.get(move.kind, "call"), "debugger", t=opened.row.id, step=step)
    return markup.stack(link, markup.stack(*body, style="body"), style="move")


def _call(move: Move, changed: Sequence[str]) -> list[markup.Markup]:
    values, listed = dict(move.values), changed[:_LISTED_CHANGES]
    parts = [markup.text(move.tool, "code name")]
    if not changed or values.keys() - listed:
        parts.append(markup.text(move.text, "code"))
    parts += [markup.text(f"{path or 'input'}: {values.get(path, 'not given')}", "code changed") for path in listed]
    if more := len(changed) - len(listed):
        parts.append(markup.text(f"and {count(more, 'more difference')}", "quiet"))
    result = "no result in the log" if move.result is None else move.result or "(empty)"
    return [*parts, markup.text(result, "code result quiet")]
