"""Work that is cut into parts and shared with a second process comes out as if it had been done in one piece."""

import sqlite3
from contextlib import closing

import pytest

from storage.documents import Damaged
from storage.model import Supplied, ToolSpec
from studio.export import formats
from studio.export.masking import Masker
from studio.intake import worker
from studio.library import attaching
from studio.library import library as library_module
from tests.logs import calls, result, says, user

KEY = "sk-proj-" + "a1B2c3D4" * 6


@pytest.fixture
def ids(load):
    """The fourth spends the last of an HTML file's colour."""

    def run(number):
        code = f"# {number} {'x' * 300}\n" * 190
        written = calls("write_file", "c1", path="a.py", content=code)
        return {"messages": [user(f"Use {KEY}"), written, result("ok", "c1"), says("Done")]}

    return [load(run(number))[0].row.id for number in range(5)]


@pytest.fixture
def helper(library, ids, monkeypatch):
    monkeypatch.setattr(worker, "_WORTH_IT_FROM_BATCHES", 1)
    with worker.helper_for_stored(library, ids, in_server=True) as helper:
        yield helper


def test_attaching_and_exporting_in_parts(library, ids, helper, monkeypatch):
    def exported(format, helper=None):
        content = b"".join(formats.export(library, ids, format, masker := Masker(), worker=helper))
        return content, masker.count

    tools = Supplied((ToolSpec("write_file", "Writes a file."),))
    chosen = attaching.targets(library, ids, tools)
    attaching.attach(library, chosen)
    whole = {format: exported(format) for format in formats.SHARED}
    assert all(masked >= len(ids) for _, masked in whole.values())
    coloured = [page.count(b'class="comment"') for page in whole["html"][0].split(b"<article>")[1:]]
    assert coloured[0] == coloured[2] > coloured[3] == coloured[4]
    attaching.undo(library, chosen)

    monkeypatch.setattr(library_module, "_BATCH_MESSAGES", 1)
    assert attaching.targets(library, ids, tools, worker=helper) == chosen
    attaching.attach(library, chosen, helper)
    for format in formats.SHARED:
        assert exported(format) == exported(format, helper) == whole[format]

    with closing(sqlite3.connect(library.db.path)) as raw, raw:
        raw.execute("UPDATE documents SET content = x'00' WHERE transcript = 1")
    with pytest.raises(Damaged, match=rf"^Transcript {ids[0]} is damaged\. [^.]*\.$"):
        exported("bundle", helper)
