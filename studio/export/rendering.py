"""Writes the HTML and the Markdown export, in parts that a second process can share."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from studio.export.masking import Masker
from studio.export.readable import SYMBOLS, Page
from studio.jobs.sharing import in_order
from studio.library import Library
from studio.reading.blocks import Folding
from studio.reading.nodes import visible
from studio.text import figures


def _fence(text: str, shortest: int) -> str:
    runs = re.findall("`+", text) if "`" in text else ()  # most texts have none, which the pattern is slow to see
    return "`" * max([shortest, *(len(run) + 1 for run in runs)])


def code_span(text: str) -> str:
    """Markdown shows a code span, like a fenced block, as it is."""
    flat = " ".join(text.split())
    fence = _fence(flat, 1)
    return "" if not flat else f"`{flat}`" if fence == "`" else f"{fence} {flat} {fence}"


def code_block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}\n{text}\n{fence}"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("studio.export"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"span": code_span, "fenced": code_block, "dollars": figures.dollars, "n": "{:,}".format}
    return templates


class _Part(NamedTuple):
    content: bytes
    masked: int  # places
    colour_given: int  # as `Folding.spare_colour`
    colour_wanted: int


def render(
    template: str, library: Library, ids: Iterable[str], masker: Masker | None, worker: Executor | None = None
) -> Iterator[bytes]:
    layout = _templates().get_template(template)
    style = Markup((files("studio") / "ui" / "timeline" / "reading_text.css").read_text("utf-8"))
    yield layout.render(part="opening", style=style).encode()

    library.catch_up()
    batches, spare_colour = library.batches(ids), Folding().spare_colour
    draw = partial(_part, template, library, masker is not None)
    # A part that is drawn ahead cannot know how much colour the earlier ones will leave. Usually it is none.
    tasks = (partial(draw, batch, n == 0, 0 if worker and n else spare_colour) for n, batch in enumerate(batches))
    for batch, part in zip(batches, in_order(worker, tasks), strict=True):
        if part.colour_wanted and part.colour_given < spare_colour:
            part = draw(batch, False, spare_colour)
        spare_colour = max(0, spare_colour - part.colour_wanted)
        if masker:
            masker.count += part.masked
        yield part.content
    yield layout.render(part="ending", masker=masker).encode()


def _part(template: str, library: Library, is_masked: bool, ids: list[str], is_first: bool, spare_colour: int) -> _Part:
    """Templates pass all of a transcript's text through `shown`, or give `mask` to what draws it."""
    masker, folding = Masker(), Folding(True, spare_colour)
    own = None  # the masker of the page that is being written

    def pages() -> Iterator[Page]:
        nonlocal own
        for opened in library.each(ids):
            own = masker.within(opened.run.transcript) if is_masked else None
            yield Page(library, opened)

    def mask(text: str) -> str:
        return own.text(text) if own else text

    def shown(text: str) -> str:
        return visible(mask(text).replace("\r\n", "\n"))

    values = {"shown": shown, "mask": mask, "folding": folding, "symbols": SYMBOLS, "is_first": is_first}
    content = _templates().get_template(template).render(part="pages", pages=pages(), **values).encode()
    return _Part(content, masker.count, spare_colour, spare_colour - folding.spare_colour)
