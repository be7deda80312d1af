"""Calls that nothing told apart are joined, and split when the rest arrive. What users made goes with its step."""

import pytest

from storage import edit_sets as stored_edits
from storage import findings, replays, review
from storage.model import Origin
from storage.replays import SuiteLine
from storage.tables.edit_sets import DraftRow
from storage.tables.results import DismissalRow
from storage.tables.review import Judgement
from studio.library import verify
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.review import sheet
from tests.logs import says, user
from tests.strict_server import StrictServer, say
from tests.studio.intake.logs import add, pairs, rows
from tests.studio.replay.shop import replay


def chat(name, start, greetings=1):
    opening = [user("Hi"), says("Hello!"), user("Well?"), says("Yes?")][: 2 * greetings]
    return pairs([*opening, user(f"I am {name}."), says(f"Welcome, {name}.")], name, start)


def joined(library, records):
    [name] = add(library, records)[0].transcript_ids
    return library.open(name)


def told_apart(library, records):
    add(library, records)
    assert not list(verify.problems(library))
    by_name = {opened.run.messages[-1].text[9:-1]: opened for opened in (library.open(r.id) for r in rows(library))}
    return by_name["Alice"], by_name["Bob"]


@pytest.fixture
def mixed(library):
    """Alice's two calls and Bob's last. The id stays with Alice, who has more of them."""
    return joined(library, [*chat("Alice", 0, 2)[:2], chat("Bob", 100, 2)[2]])


def split(library):
    return told_apart(library, [chat("Alice", 0, 2)[2], *chat("Bob", 100, 2)[:2]])


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_equal_parts_the_one_with_the_last_call_keeps_the_id(library, order):
    alice, bob = chat("Alice", 0), chat("Bob", 100)
    before = joined(library, [alice[0], bob[1]][::order])
    assert told_apart(library, [alice[1], bob[0]])[1].row.id == before.row.id


def test_a_label_takes_its_place_in_the_review_with_it(library, mixed, draw):
    session = draw(overlap=1)
    session.label("Ana", 0, "fail", step=5, note="Wrong answer to Bob.")
    review.resolve(library.db, session.id, mixed.row.id, Judgement(verdict="fail", step=mixed.run.message_ids[5]))

    alice, bob = split(library)

    now = session.now
    assert alice.row.id == mixed.row.id and list(now.items) == list(now.resolutions) == [bob.row.id]
    assert now.dealt == {(session.reviewer(name), bob.row.id) for name in ("Ana", "Ben")}
    assert [(row[0], row[3]) for row in sheet.rows_of(library, now, bob.row.id)] == [(bob.row.id, 5)] * 2


def test_labels_on_different_parts_put_both_in_the_review(library, mixed, draw):
    session = draw(overlap=1)
    session.label("Ana", 0, "fail", step=5)
    session.label("Ben", 0, "fail", step=1)

    alice, bob = split(library)

    now = session.now
    assert (
        now.dealt == set(now.labels) == {(session.reviewer("Ana"), bob.row.id), (session.reviewer("Ben"), alice.row.id)}
    )
    assert set(now.answers) == {alice.row.id, bob.row.id}


def test_replays_tests_edits_and_dismissals_go_with_their_steps_and_are_deleted_with_them(library, mixed):
    db, old_id = library.db, mixed.row.id
    with StrictServer(lambda request: say("So.")) as server:
        of_bob = replay(library, mixed, server, step=3, edits={"messages": {"4": "I am Bob!"}})
        of_alice = replay(library, mixed, server, step=1)
        runs_on = replay(library, mixed, server, step=2, max_steps=2)
    branch = experiments.branch(library, of_bob, (0, "edited", 0))
    assert "I am Bob." in str(replays.journal(db, runs_on.row.id, (0, "control", 0)))
    replays.add_to_suite(db, "default", "all", [SuiteLine({"name": step}, old_id, step) for step in ("d1", "d3")])
    edit_sets.save(db, mixed.row, "mine", Edits(messages={4: "I am Bob!"}))
    draft = DraftRow(transcript_id=old_id, edits={"model": "m"}, unreadable={}, changed_at=0)
    draft.replaced = [{"messages": {"4": "Bob here."}}]
    stored_edits.put(db, draft)
    for key in ("rule::1", "rule::5"):
        findings.set_dismissed(db, mixed.row, key, True)

    alice, bob = split(library)

    assert [(case.transcript, case.step) for case in replays.cases(db, of_bob.row.id)] == [(bob.row.id, "d3")]
    assert library.open(branch).run.transcript.origin == Origin(bob.row.id, "d3")
    assert [case.transcript for case in replays.suite_cases(db, "default", "all")] == [alice.row.id, bob.row.id]
    assert [(row.transcript_id, row.edits) for row in stored_edits.listed(db, "default")] == [
        (bob.row.id, {"messages": {"4": "I am Bob!"}})
    ]
    drafts = [stored_edits.draft(db, each.row.id) for each in (alice, bob)]
    assert [(each.edits, each.replaced) for each in drafts] == [({"model": "m"}, []), ({}, draft.replaced)]
    with db.read() as session:
        assert session.get(DismissalRow, (alice.row.pk, "rule::1"))
        assert session.get(DismissalRow, (bob.row.pk, "rule::5"))

    library.delete([bob.row.id])

    assert {row.id for row in replays.experiments(db, "default")} == {of_alice.row.id, runs_on.row.id}
    assert replays.journal(db, of_alice.row.id, (0, "control", 0))
    assert not replays.journal(db, runs_on.row.id, (0, "control", 0))
    assert not any(b"Bob" in file.read_bytes() for file in db.path.parent.glob(f"{db.path.name}*") if file.is_file())


def test_a_label_goes_with_its_call_to_a_transcript_that_was_already_stored(library, draw):
    alice, bob = chat("Alice", 0, 2), chat("Bob", 100, 2)
    first = joined(library, [*alice[:2], bob[2]])
    session = draw(reviewers=["Ana"])
    session.label("Ana", 0, "fail", step=5)
    second = joined(library, [bob[0]])
    assert second.row.id != first.row.id

    _, now = told_apart(library, [alice[2], bob[1]])

    assert now.row.id == second.row.id
    assert [row[3] for row in sheet.rows_of(library, session.now, now.row.id)] == [5]
