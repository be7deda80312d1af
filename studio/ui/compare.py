"""Two runs side by side, from where they diverge."""

from collections.abc import Sequence
from functools import lru_cache
from html import escape
from pathlib import Path

import streamlit as st

from studio.analysis.align import Alignment, Move, Pair, align
from studio.figures import count
from studio.library import Opened
from studio.ui import links
from studio.ui.palette import ACCENT, SEVERITY
from studio.ui.text import literal, plain

_PAGE_ROWS, _LEAD_IN = 100, 2
_PREVIEW_CHARS, _OPENED_CHARS, _LISTED_CHANGES = 220, 4000, 6

_SPEAKERS = {"system": "system", "user": "user", "assistant": "model"}
_STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")


@lru_cache(maxsize=4)
def _aligned(left: Opened, right: Opened) -> Alignment:
    return align(left.run, right.run)


def side_by_side(left: Opened, right: Opened, labels: tuple[str, str]) -> None:
    alignment, key = _aligned(left, right), f"compare-{left.row.id}-{right.row.id}"
    pairs, diverges_at = alignment.pairs, alignment.diverges_at
    start = max(0, (diverges_at or 0) - _LEAD_IN)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(_summary(alignment), width="stretch")
        if start and st.toggle(f"Show the {count(start, 'earlier step')}", key=f"{key}-earlier"):
            start = 0
        if len(pairs) - start > _PAGE_ROWS:
            start = st.selectbox(
                "Steps",
                range(start, len(pairs), _PAGE_ROWS),
                format_func=lambda first: f"Steps {first + 1:,} to {min(first + _PAGE_ROWS, len(pairs)):,}",
                label_visibility="collapsed",
                width=220,
                key=f"{key}-page-{start}",
            )
    rows = [
        ('<tr class="fork"><td colspan="3">The runs diverge here</td></tr>' if at == diverges_at else "")
        + _row(pair, left, right)
        for at, pair in enumerate(pairs[start : start + _PAGE_ROWS], start)
    ]
    head = f"<tr><th>{escape(labels[0])}</th><th></th><th>{escape(labels[1])}</th></tr>"
    colours = f"--accent:{ACCENT};--differs:{SEVERITY['warning']}"
    st.html(plain(f'<style>{_STYLE}</style><table class="compare" style="{colours}">{head}{"".join(rows)}</table>'))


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


def _row(pair: Pair, left: Opened, right: Opened) -> str:
    relation: str = pair.relation
    if relation == "one side":
        relation = "left only" if pair.left else "right only"
    style = "same" if relation == "same" else "differs" if pair.acts else "words"
    cells = [_cell(move, opened, pair.changed_paths) for move, opened in ((pair.left, left), (pair.right, right))]
    return f'<tr class="{style}">{cells[0]}<td class="relation">{relation}</td>{cells[1]}</tr>'


def _cell(move: Move | None, opened: Opened, changed: Sequence[str]) -> str:
    if move is None:
        return '<td class="absent"></td>'
    step = f"d{move.decision}" if move.decision else f"m{move.message}"
    label = move.decision or _SPEAKERS.get(move.kind, "call")
    url = escape(links.url("debugger", t=opened.row.id, step=step))
    if move.kind != "call":
        body = _text(move.text)
    else:
        values = dict(move.values)
        body = f"<b>{escape(move.tool[:200])}</b>"
        if not changed or values.keys() - changed[:_LISTED_CHANGES]:
            body += _text(move.text, "code")
        for path in changed[:_LISTED_CHANGES]:
            body += _text(f"{path or 'input'}: {values.get(path, 'not given')}", "code changed")
        if len(changed) > _LISTED_CHANGES:
            body += f'<div class="result">and {count(len(changed) - _LISTED_CHANGES, "more difference")}</div>'
        body += _text(
            "→ " + ("no result in the log" if move.result is None else move.result or "(empty)"), "code result"
        )
    if move.origin:
        body += _text(f"{'Result' if move.kind == 'call' else 'Origin'}: {move.origin}", "origin")
    link = f'<a href="{url}" target="_self" title="Open this step">{label}</a>'
    return f'<td><div class="move">{link}<div>{body}</div></div></td>'


def _text(text: str, style: str = "") -> str:
    if len(text) <= _PREVIEW_CHARS:
        return f'<div class="{style}">{escape(text)}</div>'
    rest = f"… {len(text) - _OPENED_CHARS:,} more characters in the step itself" if len(text) > _OPENED_CHARS else ""
    preview, whole = escape(text[:_PREVIEW_CHARS]), escape(text[:_OPENED_CHARS])
    return f'<details class="{style}"><summary><span>{preview}…</span></summary><div>{whole}{rest}</div></details>'
