"""A database of each released format opens whole. `scripts/released_database.py` wrote them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from storage import findings, listing, replays, review
from storage.listing import Filter
from storage.sqlite.database import Database
from studio.library import Library, verify
from studio.providers import endpoints
from studio.replay.edits import edit_sets
from studio.replay.experiments import experiments
from studio.replay.suites import suites
from studio.review import report, sheet
from tests.paths import FIXTURES

RELEASED = sorted((FIXTURES / "databases").glob("format-*.db"))
CLEARER = "Returns one order by its id."


@pytest.fixture(params=RELEASED, ids=lambda path: path.stem)
def library(request, db_path):
    opened = Library(shutil.copyfile(request.param, db_path))
    yield opened
    opened.db.close()


@pytest.fixture
def ids(library):
    """Of the Chat Completions, the Anthropic and the Responses transcript."""
    return listing.ids(library.db, Filter())


def schema(path):
    """By structure, since a migrated table is worded and ordered differently from a new one."""
    queries = {
        "column": "SELECT c.name, c.type, c.'notnull', c.pk FROM pragma_table_xinfo(?) c",
        "key": "SELECT k.'from', k.'table', k.'to', k.on_delete FROM pragma_foreign_key_list(?) k",
        "index": "SELECT i.'unique', i.partial, group_concat(c.name) "
        "FROM pragma_index_list(?) i, pragma_index_info(i.name) c GROUP BY i.name",
    }
    found = set()
    with closing(sqlite3.connect(path)) as connection:
        for kind, name, sql in connection.execute("SELECT type, name, sql FROM sqlite_master WHERE type != 'index'"):
            if kind != "table" or "VIRTUAL" in sql:
                found.add((name, " ".join(sql.split())))
            for part, query in queries.items():
                found |= {(name, part, *row) for row in connection.execute(query, [name])}
    return found


def test_the_first_format_is_kept():
    assert RELEASED[0].name == "format-1.db"


def test_a_migrated_database_has_the_schema_of_a_new_one(library, tmp_path):
    (new := Database(tmp_path / "new.db")).close()
    assert schema(library.db.path) == schema(new.path), "A change to a table needs a step in storage/migrations."


def test_the_transcripts_are_whole(library, ids):
    assert not list(verify.problems(library))
    chat, anthropic, responses = opened = list(library.each(ids))
    assert [(each.run.decisions[0].api, each.row.decisions, each.row.input_tokens) for each in opened] == [
        ("openai-chat", 5, None),
        ("anthropic", 1, 120),
        ("openai-responses", 1, 1000),
    ]
    request = chat.run.request(chat.run.step(2))
    assert (chat.row.outcome, request["model"]) == ("failed", "gpt-4o")
    assert request["messages"][-1] == {"role": "tool", "tool_call_id": "call_1", "content": "No articles."}
    assert [tool["function"]["name"] for tool in request["tools"]] == ["get_order", "search_help", "cancel_order"]
    assert anthropic.run.request(anthropic.run.step(1))["system"] == "You track orders."
    assert anthropic.run.actions[0].arguments == {"order_id": "B2"}
    assert [message.text for message in responses.run.messages] == ["Do you sell kayaks? Grüße 🛶", "We do."]


def test_settings_and_dismissals_still_apply(library, ids):
    chat, _, responses = library.each(ids)
    assert library.analyst("default").settings.result_budget == 1234
    assert responses.row.cost_usd == pytest.approx(0.004)  # at the project's own price
    assert endpoints.saved(library.db)["local"].destination == "http://127.0.0.1:8080/v1/chat/completions"
    silenced = findings.silenced(library.db, chat.row, chat.analysis.findings)
    assert [(key.partition(":")[0], reason) for key, reason in silenced.items()] == [("loop", "dismissed")]


def test_the_experiment_keeps_its_verdict_its_replies_and_its_branches(library, ids):
    [row] = replays.experiments(library.db, "default")
    experiment = experiments.load(library, row.id)
    assert (experiment.state, experiment.judgement.verdict) == ("done", "better")
    assert experiment.judgement.p == pytest.approx(2 / 252)
    assert [results.choices for results in experiment.arms.values()] == [{"search_help": 5}, {"get_order": 5}]
    branch = library.open(replays.branches(library.db, row.id)[0, "control", 0])
    assert (branch.row.origin_id, branch.run.messages[2].origin) == (ids[0], "from the recording")
    assert library.open(experiments.branch(library, experiment, (0, "control", 4))).run.messages[-1].text == "So."


def test_the_edit_set_and_the_suite_are_kept(library):
    assert edit_sets.saved(library.db, "default")["clearer"].tools["get_order"].description == CLEARER
    [case] = suites.saved_cases(library, "default", "orders")
    assert (case.expect.tool, case.request["tools"][0]["function"]["description"]) == ("get_order", CLEARER)


def test_the_review_keeps_its_labels_its_resolution_and_its_fix(library, ids):
    session = review.find(library.db, "default", "first")
    assert [row[1:6] for row in sheet.rows_of(library, session, ids[0])] == [
        ["Ana", "fail", 1, "confusable tools", "It searched the help pages."],
        ["Ben", "pass", None, "", ""],
        ["(resolution)", "fail", None, "confusable tools", "Agreed."],
    ]
    built = report.build(library, session)
    assert (len(session.dealt), built.read, built.agreement.raw) == (6, 2, 0.5)
    assert [(cause.name, cause.fix.owner, cause.fix.status) for cause in built.causes] == [
        ("confusable tools", "Ana", "in progress")
    ]


def test_search_and_deletion_work(library, ids):
    assert listing.ids(library.db, Filter(search="marmalade")) == [ids[1]]
    assert library.delete(ids[:2])[0] == 4  # with two branches
    assert listing.ids(library.db, Filter(replays=True)) == [ids[2]]
    assert not listing.ids(library.db, Filter(search="marmalade"))
    left = library.db.path.read_bytes()
    assert not [text for text in ("marmalade", "order A1", "help pages", CLEARER) if text.encode() in left]
    assert not list(verify.problems(library))
