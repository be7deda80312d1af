"""What is remembered for each slice must equal what one plain query gives, whatever has happened since."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import chain, count

import pytest

from storage import findings, listing, marks, paging, searches
from storage.listing import SORTS, Filter
from storage.model import Supplied
from storage.tables.slices import SLICE_RUNS
from studio.analysis.settings import AnalysisSettings
from studio.library import Library, failure_report, failures
from studio.marks.values import as_marks
from tests.logs import calls, result, says, user

TEXTS = ("red car", "a bored cart", "car red", "Red  carpet", "scarred", "blue van")
SEARCHES = ("red car", "car", "red", "d c", "van!")
FILTERS = (
    Filter(),
    Filter(outcome="failed", tool="refund_order"),
    Filter(rule="any"),
    Filter(search="red car", min_decisions=2),
    Filter(where=(("team", "red"),)),
)


def run(name, chance):
    messages = [user(f"{chance.choice(TEXTS)} #{name}")]
    for _ in range(chance.randrange(4)):
        messages += [calls("refund_order", amount=chance.randrange(2)), result(chance.choice(["ok", "Error: no"]))]
    known = {"model": chance.choice(["gpt-4o", "mystery"]), "outcome": chance.choice(["passed", "failed", None])}
    return {"id": f"r{name}", "task_id": chance.choice("ab"), "messages": [*messages, says("Done.")], **known}


@pytest.fixture
def sql(library):
    with closing(sqlite3.connect(library.db.path, isolation_level=None)) as connection:
        yield connection


@pytest.fixture
def load_across(load, sql):
    """Imports runs so that the first two end a slice, by means of a row that holds the key before theirs."""

    def load_across(runs, slice_number, **options):
        sql.execute("CREATE TEMP TABLE spacer AS SELECT * FROM transcripts LIMIT 1")
        sql.execute("UPDATE spacer SET pk = ?, id = 'spacer', project = 'spacer'", [slice_number * SLICE_RUNS - 3])
        sql.executescript("INSERT INTO transcripts SELECT * FROM spacer; DROP TABLE spacer")
        opened = load(runs, **options)
        sql.execute("DELETE FROM transcripts WHERE id = 'spacer'")
        return opened

    return load_across


def check_lists(db, chance):
    for wanted in FILTERS:
        rows, sort = listing.rows(db, wanted), chance.choice(SORTS)
        costs = [row.cost_usd for row in rows if row.cost_usd is not None]
        assert paging.totals(db, wanted) == (len(rows), pytest.approx(sum(costs)), len(costs))
        assert list(chain(*paging.rows(db, wanted, 7))) == rows[:7]
        for order in ("imported", sort):
            ids, start = listing.ids(db, wanted, order), chance.randrange(len(rows) + 2)
            assert paging.ids(db, wanted, order, start, 4) == ids[start : start + 4]
            one = chance.choice(listing.ids(db, Filter()))
            assert paging.position(db, wanted, order, one) == (ids.index(one) if one in ids else None)


def check_figures(library, sql):
    db, rows = library.db, listing.rows(library.db, Filter())
    counted = "SELECT pk / ?, project, count(*) FROM transcripts GROUP BY 1, 2"
    assert list(sql.execute("SELECT number, project, runs FROM slices")) == list(sql.execute(counted, [SLICE_RUNS]))
    found = findings.active(db, "default", [row.pk for row in rows]).values()
    assert findings.transcripts_per_rule(db, "default") == Counter(chain(*({f.rule for f in own} for own in found)))
    assert listing.models(db, "default") == sorted({row.model for row in rows})
    said = {
        row.id: " ".join(" ".join(m.text for m in library.stored(row.id)[1].messages).lower().split()) for row in rows
    }
    for text in SEARCHES:
        assert listing.ids(db, Filter(search=text)) == [id for id in said if text in said[id]]
    assert failure_report.why(library, Filter()) == failure_report.why(Library(db.path), Filter())


def test_lists_and_figures_follow_every_kind_of_change(library, load, load_across, sql, monkeypatch):
    monkeypatch.setattr(searches, "_QUICK_TO_SCAN", 0)  # so that the list of words is used, and falls behind
    db, chance, names = library.db, random.Random(0), count()
    other = Library(db.path)  # as another process would
    runs = [run(next(names), chance) for _ in range(24)]
    load(runs[:6])
    load_across(runs[6:12], 1)
    load_across([run(next(names), chance) for _ in range(4)], 2, project="other")
    load_across(runs[12:], 17)

    def some(wanted=FILTERS[0]):
        return chance.sample(listing.ids(db, wanted), 3)

    def first_finding():
        row = listing.rows(db, Filter(rule="any"))[0]
        return row, findings.active(db, "default", [row.pk])[row.pk][0]

    changes = (
        lambda: None,
        lambda: marks.put(other.db, dict.fromkeys(some(), as_marks({"outcome": "failed", "team": "red"}, "command"))),
        lambda: load([{**each, "messages": [*each["messages"], user("A van!"), says("Yes")]} for each in runs[5:9]]),
        lambda: findings.set_dismissed(other.db, first_finding()[0], first_finding()[1].key, True),
        lambda: findings.set_muted(other.db, "default", first_finding()[1].rule, first_finding()[1].tool, True),
        lambda: other.delete([*some(), listing.ids(db, Filter())[-1]]),
        lambda: load([run(next(names), chance) for _ in range(3)]),  # the first takes a key that was freed
        lambda: sql.execute("UPDATE transcripts SET outcome = 'passed', model = 'new' WHERE pk % 3 = 0"),
        lambda: sql.executescript("BEGIN; DELETE FROM transcripts; ROLLBACK"),
    )
    for change in changes:
        change()
        check_lists(db, chance)
        check_figures(library, sql)

    assert (library.stale("default"), listing.ids(db, Filter(search="kindly"))) == ([], [])
    other.attach(attached := some(), Supplied(system="Answer kindly."))
    assert set(listing.ids(db, Filter(search="kindly"))) == set(attached)
    other.configure("default", AnalysisSettings(3))
    assert library.stale("default") == listing.ids(db, Filter())
    other.refresh("default")
    assert library.stale("default") == []


def test_a_search_that_is_stopped_at_any_step_has_true_matches_and_can_go_on(library, load, load_across):
    runs = [{"messages": [user(f"{text} {number}"), says("?")]} for number in range(2) for text in TEXTS]
    opened = [*load(runs[:3]), *load_across(runs[3:], 1)]
    whole = [one.row.id for one in opened if one.row.title.startswith(("red car", "a bored", "Red"))]
    wanted, seen = Filter(search="red car"), []
    for steps in range(9):
        db, left = Library(library.db.path).db, iter(range(steps, -1, -1))
        searches.go_on(db, "default", "red car", left.__next__)
        seen.append(paging.ids(db, replace(wanted, so_far=True), "imported", 0, 50))
        assert paging.ids(db, wanted, "imported", 0, 50) == whole
    assert all(set(some) <= set(whole) for some in seen)
    assert (seen[0], seen[-1]) == (whole[:1], whole)


def test_a_failure_group_lists_its_runs_in_every_slice(library, load, load_across):
    chance = random.Random(1)
    load([run(name, chance) for name in range(8)])
    load_across([run(name, chance) for name in range(8, 20)], 1)
    comparison, report = failures.current(library, "default"), failure_report.why(library, Filter())
    placed = {id for group in report["groups"] for id in group["transcripts"]}
    wanted = Filter(outcome="failed", among=comparison.members(failures.PLACED))
    assert set(paging.ids(library.db, wanted, "imported", 0, 50)) == placed != set()
    assert paging.ids(library.db, replace(wanted, search="car"), "cost", 0, 50) == listing.ids(
        library.db, Filter(search="car", ids=tuple(placed)), "cost"
    )


def test_the_list_command_says_when_it_has_left_runs_out(load, command):
    ids = [one.row.id for one in load([{"messages": [user(text), says("?")]} for text in TEXTS])]
    listed, warned = command("list", "--limit", 2, "--json")
    assert ([row["id"] for row in listed], "first 2" in warned) == (ids[:2], True)
    listed, warned = command("list", "--limit", len(ids), "--json")
    assert ([row["id"] for row in listed], warned) == (ids, "")
