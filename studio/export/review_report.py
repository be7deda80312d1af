"""A review's report as a file: Markdown, or HTML that loads nothing and runs nothing."""

import re
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment

from storage.model import JsonObject
from storage.review import Review
from studio.export.masking import Masker
from studio.library import Library
from studio.review import sheet, wording
from studio.review.comparison import Comparison
from studio.review.labelling import NEWCOMER_ANSWERS
from studio.review.report import Example, Report, clipped
from studio.review.sheet_rows import COLUMNS
from studio.text.spreadsheet import encodable, to_csv

LOCAL_URL = "http://localhost:8501"
# Whatever could start markup, an entity, mathematics or a bare link.
_MARKUP = re.compile(r"[\\`*\[\]<>|#&$@]|(?<![^\W_])_|_(?![^\W_])|~(?![\d$])|:(?=//)|(?<=www)\.")


def byline(example: Example) -> str:
    parts = [
        example.reviewer or "resolved",
        example.disputed and "disputed",
        example.message is not None and f"message {example.message}",
        example.tool,
        NEWCOMER_ANSWERS.get(example.newcomer),
    ]
    return " · ".join(part for part in parts if isinstance(part, str) and part)


def _content(library: Library, report: Report, compared: Comparison | None, studio_url: str) -> JsonObject:
    masker = Masker()

    def shown(example: Example) -> JsonObject:
        own = masker.within(library.stored(example.transcript)[1], example.note, byline(example))
        params = {"project": report.review.row.project, **example.place}
        return {
            "title": own.text(example.title),
            "url": f"{studio_url.rstrip('/')}/debugger?{urlencode(params)}",
            "byline": own.text(byline(example)),
            "note": own.text(example.note),
            "excerpt": clipped(own.text(example.excerpt)),  # in this order: half a key is not recognised
        }

    return {
        "title": f"Review: {report.review.row.name}",
        "sections": [masker.json(vars(section)) for section in wording.sections(report, compared)],
        "evidence": [(masker.text(name), [*map(shown, examples)]) for name, examples in report.evidence.items()],
        "notice": masker.notice,
    }


def html(library: Library, report: Report, compared: Comparison | None = None, studio_url: str = LOCAL_URL) -> str:
    source = (Path(__file__).with_name("templates") / "review_report.html").read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return encodable(template.render(_content(library, report, compared, studio_url)))


def labels_csv(library: Library, review: Review) -> str:
    """Everyone's labels. Loading it again keeps the keys that were masked in its notes."""
    rows = []
    for transcript in review.items:
        if own := sheet.rows_of(library, review, transcript):
            rows += Masker().within(library.stored(transcript)[1], own).json(own)
    return to_csv(COLUMNS, rows)


def _inert(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown(library: Library, report: Report, compared: Comparison | None = None, studio_url: str = LOCAL_URL) -> str:
    content = _content(library, report, compared, studio_url)
    blocks = [f"# {_inert(content['title'])}"]
    for section in content["sections"]:
        blocks += [f"## {_inert(section['title'])}", *map(_inert, section["lines"])]
        if section["rows"]:
            table = [section["header"], ["---"] * len(section["header"]), *section["rows"]]
            blocks.append("\n".join(f"| {' | '.join(map(_inert, row))} |" for row in table))
    if content["evidence"]:
        blocks.append("## Evidence")
    for name, examples in content["evidence"]:
        lines = []
        for one in examples:
            lines.append(f"- [{_inert(one['title'])}](<{one['url']}>) · {_inert(one['byline'])}")
            lines += [f"  - {key.capitalize()}: {_inert(one[key])}" for key in ("note", "excerpt") if one[key]]
        blocks += [f"### {_inert(name)}", "\n".join(lines)]
    return encodable("\n\n".join(filter(None, [*blocks, content["notice"]])) + "\n")
