"""Dense tables whose links the keyboard reaches. Plain strings are escaped, and only these functions make markup."""

import html
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import streamlit as st

from studio.reading.nodes import visible
from studio.ui import links
from studio.ui.text import plain
from studio.web import palette

_STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
_COLOURS = (
    f"--accent:{palette.ACCENT};--good:{palette.OUTCOME['passed']};--bad:{palette.OUTCOME['failed']};"
    f"--result:{palette.CONTEXT['results']};--differs:{palette.SEVERITY['warning']}"
)
_PREVIEW_CHARS, _OPENED_CHARS, _PAGE_ROWS = 160, 6000, 50
_MARKS = {"good": f"{palette.SYMBOL['passed']} ", "bad": f"{palette.SYMBOL['failed']} "}


class Markup(str):
    pass


def _escape(text: str) -> str:
    return html.escape(visible(text))


def _markup(cell: object) -> str:
    return cell if isinstance(cell, Markup) else _escape(str(cell))


def stack(*cells: object, style: str = "") -> Markup:
    return Markup(
        f'<div class="{style}">{"".join(map(_markup, cells))}</div>' if style else "".join(map(_markup, cells))
    )


def text(value: str, style: str = "") -> Markup:
    """Long text folds. The styles "good" and "bad" add their symbol."""
    value = _MARKS.get(style, "") + value
    if len(value) <= _PREVIEW_CHARS:
        return Markup(f'<div class="{style}">{_escape(value)}</div>' if value else "")
    rest = f"… and {len(value) - _OPENED_CHARS:,} more characters" * (len(value) > _OPENED_CHARS)
    preview, whole = _escape(value[:_PREVIEW_CHARS]), _escape(value[:_OPENED_CHARS])
    return Markup(f'<details class="{style}"><summary><span>{preview}…</span></summary>{whole}{rest}</details>')


def link(label: object, page: links.PageName, /, **params: object) -> Markup:
    return Markup(f'<a href="{_escape(links.url(page, **params))}" target="_self">{_markup(label)}</a>')


def explained(label: str, meaning: str) -> Markup:
    return Markup(
        f'<abbr title="{_escape(meaning)}">{_escape(label)}</abbr>' if meaning else f"<span>{_escape(label)}</span>"
    )


def share(name: str, number: int, of: int) -> Markup:
    return Markup(
        f'<div class="share" style="--to:{number / of:.0%}">'
        f'<span class="code">{_escape(name)}</span><b>{number:,}</b></div>'
    )


def interval(rate: float, low: float, high: float) -> Markup:
    return Markup(
        f'<div class="interval" style="--rate:{rate:.1%};--share:{rate};--low:{low:.1%};--high:{high:.1%}"></div>'
    )


def row(cells: Iterable[object], style: str = "", tag: str = "td") -> Markup:
    return Markup(f'<tr class="{style}">{"".join(f"<{tag}>{_markup(cell)}</{tag}>" for cell in cells)}</tr>')


def table(header: Sequence[object], rows: Iterable[Sequence[object]], style: str = "") -> None:
    """A row is its cells, or what `row` made of them. The styles are the classes in markup.css."""
    lines = [row(header, tag="th")] * bool(header) + [
        cells if isinstance(cells, Markup) else row(cells) for cells in rows
    ]
    st.html(plain(f'<style>{_STYLE}</style><table class="dense {style}" style="{_COLOURS}">{"".join(lines)}</table>'))


def line(*parts: object, style: str) -> None:
    """A sentence with links in it. The styles are "lead" and "quiet"."""
    sentence = stack(*parts, style=style)
    st.html(plain(f'<style>{_STYLE}</style><div class="dense" style="{_COLOURS}">{sentence}</div>'))


def page_of(count: int, key: str, rows: int = _PAGE_ROWS) -> slice:
    number = links.pagination(key, -(-count // rows))
    return slice((number - 1) * rows, number * rows)


def when(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%d %b %H:%M:%S")
