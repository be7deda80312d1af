"""After a price changes or tools are attached, the database holds what an import with them would have made."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from importers.files import from_bytes, from_paths
from storage import listing, transcripts
from storage.model import Supplied, ToolSpec
from storage.packing import decompress
from studio.analysis import analyst
from studio.analysis.costs.prices import Rates
from studio.analysis.settings import AnalysisSettings
from studio.intake.ingest import import_files
from studio.library import Library
from tests.logs import calls, result, says, user

FORMATS = Path(__file__).parents[2] / "fixtures" / "formats"
MODELS = ["gpt-4o", "gpt-5", "claude-sonnet-4-5", "in-house"]
QUERIES = {
    "costs": "SELECT * FROM costs",
    "findings": "SELECT * FROM findings",
    "responses": "SELECT * FROM responses",
    "scans": "SELECT transcript, content FROM scans JOIN result_sets ON key = result_set",
    "uses": "SELECT kind, version, name, detail, tool_uses.* FROM tool_uses JOIN tool_subjects ON pk = subject",
    "transcripts": "SELECT * FROM transcripts",
    "documents": "SELECT * FROM documents",
    "bodies": "SELECT * FROM bodies",
}


def rows(library):
    """Without the counters that depend on the order of writes."""
    with closing(sqlite3.connect(library.db.path)) as raw:
        raw.row_factory = sqlite3.Row
        tables = {name: [dict(row) for row in raw.execute(query)] for name, query in QUERIES.items()}
    for row in (row for table in tables.values() for row in table):
        row.pop("subject", None), row.pop("revision", None)
        if isinstance(row.get("content"), bytes):
            row["content"] = decompress(row["content"])
    return {name: sorted(table, key=repr) for name, table in tables.items()}


def usage(rng, tokens):
    counts = {"prompt_tokens": tokens, "completion_tokens": rng.randrange(5, 90)}
    cached = {"prompt_tokens_details": {"cached_tokens": rng.randrange(tokens)}}
    return rng.choice([None, counts, counts | cached, counts | {"cost": 0.002}, {"prompt_tokens": tokens}])


def request_logs(rng):
    """Agents that loop and switch models. A second log holds the first calls of each again, under other models."""
    first, second = [], []
    for run in range(12):
        history, models = [user(f"Where is order {run}?")], rng.sample(MODELS, rng.randint(1, 2))
        for step in range(8):
            reply = calls("get_order", f"c{step}", order_id=f"A{run}") if step < 7 else says("It is lost.")
            response = {
                "id": f"chatcmpl-{run:020}{step}",
                "object": "chat.completion",
                "model": (model := rng.choice(models)),
                "service_tier": rng.choice(["default", "flex", "priority"]),
                "choices": [{"message": reply}],
                "usage": usage(rng, 500 + 80 * step),
            }
            first.append({"request": {"model": model, "messages": list(history)}, "response": response})
            if step < 3:
                copied = [{"role": "system", "content": "As the gateway saw it."}, *history]
                relayed = response | {"model": rng.choice(MODELS)}
                second.append({"request": {"model": model, "messages": copied}, "response": relayed})
            history += [reply, result("No such order. " * 15, f"c{step}")]
    return [from_bytes(f"{n}.jsonl", "\n".join(map(json.dumps, log)).encode()) for n, log in enumerate((first, second))]


def imported(path, settings=None, supplied=None):
    library = Library(path)
    library.configure("default", settings or AnalysisSettings())
    files = [*from_paths([FORMATS]), *request_logs(random.Random(0))]
    import_files(library, files, supplied=supplied or Supplied())
    library.refresh("default")
    return library


@pytest.fixture
def no_text(monkeypatch):
    def refresh(library):
        with monkeypatch.context() as patched:
            patched.delattr(transcripts, "Batch")
            library.refresh("default")

    return refresh


def test_new_prices_give_the_rows_of_a_fresh_import_and_read_no_text(tmp_path, no_text):
    library, rng = imported(tmp_path / "changed.db"), random.Random(1)
    at_first = rows(library)
    assert any(row["is_copy"] for row in at_first["responses"])
    assert any(row["wasted_usd"] for row in at_first["findings"])
    opened = library.each(listing.ids(library.db, listing.Filter()))
    models = sorted({call.model for each in opened for call in each.run.transcript.decisions if call.model})

    def rates():
        return Rates(*(rng.choice([0, 1, 1, 1, 1]) * rng.uniform(0.1, 9) for _ in range(5)))

    everything = {model: rates() for model in models}
    one_changed = everything | {"in-house": Rates(0, 0, 0, 0, 0)}
    some = {model: rates() for model in rng.sample(models, len(models) // 2)}
    for number, prices in enumerate((everything, one_changed, some)):
        library.configure("default", chosen := AnalysisSettings(prices=prices))
        no_text(library)
        assert rows(library) == rows(imported(tmp_path / f"fresh{number}.db", chosen)) != at_first
    library.configure("default", AnalysisSettings())
    no_text(library)
    assert rows(library) == at_first


def test_a_price_leaves_other_projects_alone_and_mends_damaged_costs(library, load):
    [mine], [other] = (load({"model": "in-house", "messages": [user("Hi"), says("Hello")]}, project=p) for p in "ab")
    with closing(sqlite3.connect(library.db.path)) as raw, raw:
        raw.execute("UPDATE costs SET content = x'00' WHERE transcript = ?", [mine.row.pk])
    library.configure("a", AnalysisSettings(prices={"in-house": Rates(1, 1, 1, 1, 1)}))
    library.refresh("a")
    assert transcripts.row(library.db, mine.row.id).cost_usd > 0
    assert (transcripts.row(library.db, other.row.id).cost_usd, library.stale("b")) == (None, [])


def test_attaching_gives_the_rows_of_a_fresh_import_and_counts_no_message_again(tmp_path, monkeypatch):
    library = imported(tmp_path / "changed.db")
    at_first, ids = rows(library), listing.ids(library.db, listing.Filter())
    tools = Supplied((ToolSpec("get_order", "Finds an order. " * 200, {"type": "object", "required": ["id"]}),))
    everything = Supplied(tools.tools, "Be brief.", "claude-sonnet-4-5")
    recounted, count = [], analyst.counted
    with monkeypatch.context() as patched:
        patched.setattr(analyst, "counted", lambda run: recounted.append(run) or count(run))
        assert library.attach(ids, tools) == ids
    assert all(run.has_namespaces for run in recounted)
    assert rows(library) == rows(imported(tmp_path / "tools.db", supplied=tools)) != at_first
    library.attach(ids, everything)
    assert rows(library) == rows(imported(tmp_path / "everything.db", supplied=everything))
    library.attach(ids, Supplied(), instead_of=everything)
    assert rows(library) == at_first
