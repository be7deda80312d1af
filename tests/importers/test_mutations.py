"""Every format's fixtures, spoiled at random: the outcome is an import or a message, never a traceback."""

import copy
import json
import random

import pytest

from importers.files import from_bytes
from studio.export import formats
from studio.export.masking import Masker
from studio.intake.ingest import import_files
from studio.library import verify
from studio.web.routes import viewer_payload
from tests.logs import calls, result, says, user
from tests.paths import FORMATS

FIXTURES = sorted(path for path in FORMATS.rglob("*") if path.is_file())
ODD_TEXT = ["\ud800", "a\0b", "<|endoftext|>", "", "{", "[[1]]", "=1+1"]
ODD_VALUES = [*ODD_TEXT, None, True, -1, 10**30, 1e308, float("nan"), float("inf"), [], {}, [None], [[]], {"": {}}]
ROUNDS = 10


def json_records(content):
    try:
        return [json.loads(content)]
    except ValueError:
        pass
    try:
        return [json.loads(line) for line in content.splitlines() if line.strip()]
    except ValueError:
        return None


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def spoiled(content, records, rng):
    if records is None or rng.random() < 0.2:
        at = rng.randrange(len(content))
        return content[:at] + rng.choice([b"", rng.randbytes(2) + content[at + 1 :], content[at + 40 :]])
    records = copy.deepcopy(records)
    for _ in range(rng.randint(1, 3)):
        parent, key = rng.choice(list(places(records)) or [([0], 0)])
        if isinstance(parent[key], str) and rng.random() < 0.5:
            parent[key] += rng.choice(ODD_TEXT)
        elif rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return "\n".join(map(json.dumps, records)).encode()


def use_everywhere(library, transcript_ids):
    for opened in library.each(transcript_ids):
        assert not [reason for reason in opened.analysis.unchecked.values() if "rule failed" in reason]
        steps = [decision.step for decision in opened.run.transcript.decisions[-2:]]
        paths = [f"{kind}/{step}" for step in steps for kind in ("decision", "tools", "provenance")]
        for path in ("outline", "suspects", *paths):
            json.dumps(viewer_payload(opened, path, {}), allow_nan=False)
    for name in ("requests", "markdown", "html"):
        list(formats.export(library, transcript_ids, name, Masker()))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_spoiled_file_is_imported_or_explained(library, fixture):
    content, rng = fixture.read_bytes(), random.Random(fixture.name)
    records = json_records(content)
    files = [from_bytes(f"{n}-{fixture.name}", spoiled(content, records, rng)) for n in range(ROUNDS)]
    stored = []
    for file in files:
        for report in import_files(library, [file]):
            assert report.transcripts or report.tools or report.messages
            assert report.transcript_ids or not report.transcripts or report.problems
            assert all(problem.startswith(file.name) for problem in report.problems)
            stored += report.transcript_ids
    use_everywhere(library, list(dict.fromkeys(stored)))
    assert list(verify.problems(library)) == []


@pytest.mark.parametrize("text", [*ODD_TEXT, " " * 2**20, "a" * 2**20, "=" * 2**20], ids=lambda text: ascii(text[:14]))
def test_awkward_text_is_kept_exactly(library, load, text):
    messages = [user(text), calls(text[:99] or "tool", value=text), result(text), says(text)]
    [opened] = load({"messages": messages, "id": text[:99], "note": text, "big": 10**40, "odd": float("nan")})
    assert [message.raw for message in opened.run.messages] == messages
    assert opened.run.transcript.metadata["big"] == 10**40
    use_everywhere(library, [opened.row.id])
    assert library.delete([opened.row.id])[0] == 1
    assert list(verify.problems(library)) == []
