"""Dense tables for replays. Plain strings are escaped, and only these functions make markup."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from pathlib import Path

import streamlit as st

from storage.model import JsonObject
from studio.ui import links, palette
from studio.ui.text import plain

_STYLE = Path(__file__).with_name("run.css").read_text("utf-8")
_COLOURS = (
    f"--accent:{palette.ACCENT};--good:{palette.OUTCOME['passed']};--bad:{palette.OUTCOME['failed']};"
    f"--result:{palette.CONTEXT['results']}"
)
_PREVIEW_CHARS, _OPENED_CHARS, _PAGE_ROWS = 160, 6000, 50
_MARKS = {"good": f"{palette.SYMBOL['passed']} ", "bad": f"{palette.SYMBOL['failed']} "}


class Markup(str):
    pass


def _markup(cell: object) -> str:
    return cell if isinstance(cell, Markup) else escape(str(cell))


def stack(*cells: object, style: str = "") -> Markup:
    return Markup(
        f'<div class="{style}">{"".join(map(_markup, cells))}</div>' if style else "".join(map(_markup, cells))
    )


def text(value: str, style: str = "") -> Markup:
    """Long text folds. The styles "good" and "bad" add their symbol."""
    value = _MARKS.get(style, "") + value
    if len(value) <= _PREVIEW_CHARS:
        return Markup(f'<div class="{style}">{escape(value)}</div>' if value else "")
    rest = f"… and {len(value) - _OPENED_CHARS:,} more characters" * (len(value) > _OPENED_CHARS)
    preview, whole = escape(value[:_PREVIEW_CHARS]), escape(value[:_OPENED_CHARS])
    return Markup(f'<details class="{style}"><summary><span>{preview}…</span></summary>{whole}{rest}</details>')


def link(label: str, page: links.PageName, **params: object) -> Markup:
    return Markup(f'<a href="{escape(links.url(page, **params))}" target="_self">{escape(label)}</a>')


def share(name: str, number: int, of: int) -> Markup:
    return Markup(
        f'<div class="share" style="--to:{number / of:.0%}">'
        f'<span class="code">{escape(name)}</span><b>{number}</b></div>'
    )


def interval(rate: float, low: float, high: float) -> Markup:
    return Markup(
        f'<div class="interval" style="--rate:{rate:.1%};--share:{rate};--low:{low:.1%};--high:{high:.1%}"></div>'
    )


def table(header: Sequence[object], rows: Iterable[Sequence[object]], *, even: bool = False) -> None:
    lines = [
        f"<tr>{''.join(f'<{tag}>{_markup(cell)}</{tag}>' for cell in row)}</tr>"
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    ]
    html = f'<style>{_STYLE}</style><table class="runs{" even" * even}" style="{_COLOURS}">{"".join(lines)}</table>'
    st.html(plain(html))


def page_of(count: int, key: str) -> slice:
    number = st.pagination(-(-count // _PAGE_ROWS), key=key) if count > _PAGE_ROWS else 1
    return slice((number - 1) * _PAGE_ROWS, number * _PAGE_ROWS)


def when(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%d %b %H:%M:%S")


def outcome(headline: JsonObject) -> Markup:
    """An experiment's verdict, or else its score, or else where it stands."""
    state, verdict = headline["state"], headline["verdict"]
    scores = " → ".join(f"{met} of {answered}" for met, answered in headline["arms"].values()) * headline["scored"]
    errors = f"{headline['errors']} got no answer" * bool(headline["errors"])
    word = str(verdict or {"done": "", "waiting": "waits for a result"}.get(state, state))
    detail = ", ".join(filter(None, (scores, errors)))
    return stack(
        text(word, {"better": "good", "worse": "bad"}.get(word, "")),
        text(detail or "answered" * (not word), "quiet" * bool(word)),
    )
