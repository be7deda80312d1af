from concurrent.futures import ThreadPoolExecutor

import pytest

from storage import review as store
from storage import review_causes
from storage.model import StudioError
from studio.review import causes, labelling, progress
from studio.review.report import build


def test_a_repeated_or_late_write_changes_nothing(session):
    assignment = session.reviewer("Ana"), session.ids[0]
    for serial, verdict in ((5, "pass"), (7, "fail"), (7, "pass"), (6, "pass")):
        assert (
            labelling.save(
                session.db, assignment[0], {assignment[1]: {"serial": serial, "state": "done", "verdict": verdict}}
            )
            == {}
        )
    assert [(key, label.verdict) for key, label in session.now.labels.items()] == [(assignment, "fail")]


def test_eight_people_write_during_an_import_and_each_keeps_their_last_word(runs, draw):
    runs(4)
    session = draw(reviewers=[f"R{n}" for n in range(8)])

    def read(reviewer):
        for serial in (1, 3, 3, 2):
            write = {"serial": serial, "state": "done", "verdict": "pass", "note": f"{reviewer} {serial}"}
            assert labelling.save(session.db, reviewer, dict.fromkeys(session.ids, write)) == {}

    with ThreadPoolExecutor(9) as pool:
        jobs = [pool.submit(runs, 30, 100), *(pool.submit(read, id) for id in session.now.reviewers)]
        assert [job.exception() for job in jobs] == [None] * 9
    expected = {(who, id): f"{who} 3" for who in session.now.reviewers for id in session.ids}
    assert {assignment: label.note for assignment, label in session.now.labels.items()} == expected


@pytest.mark.parametrize(
    "wrong",
    [
        {"verdict": "maybe"},
        {"verdict": None},
        {"note": "x" * 10_001},
        {"note": 3},
        {"cause": 10**30},
        {"serial": 2**70},
    ],
)
def test_a_wrong_label_is_refused_without_holding_up_the_others(session, wrong):
    good = {"serial": 1, "state": "done", "verdict": "pass", "note": "half an emoji \ud83d and a \0"}
    refused = labelling.save(session.db, session.reviewer("Ana"), {session.ids[0]: good | wrong, session.ids[1]: good})
    assert (list(refused), list(session.now.answers)) == ([session.ids[0]], [session.ids[1]])


def test_agreement_keeps_what_was_said_before_the_other_labels_were_shown(session):
    assignment = session.reviewer("Ben"), session.ids[0]
    session.label("Ana", 0, "fail", step=2, note="wrong order")
    session.label("Ben", 0, "fail", state="draft")
    with pytest.raises(labelling.Forbidden):
        labelling.reveal(session.library, assignment)
    session.label("Ben", 0, "pass")
    assert [(one["name"], one["step"]) for one in labelling.reveal(session.library, assignment)["labels"]] == [
        ("Ana", 2)
    ]
    session.label("Ben", 0, "fail", step=2)
    report = build(session.library, session.now)
    assert (report.failed.count, report.agreement.raw, report.revised) == (1, 0, 1)


def test_a_label_stays_on_its_message_when_the_log_grows(load, draw):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Goodbye"}]
    load({"messages": messages})
    session = draw()
    session.label("Ana", 0, "fail", step=1, cause="model error")
    [grown] = load({"messages": messages * 2})
    [example] = build(session.library, session.now).causes[0].examples
    assert (len(grown.run.messages), example.transcript, example.message) == (4, grown.row.id, 1)


def test_deleting_a_transcript_takes_its_notes_out_of_the_file(session):
    session.label("Ana", 0, "fail", note="quotes-the-customer")
    session.label("Ana", 1, "pass")
    session.library.delete([session.ids[0]])
    assert (len(session.now.items), list(session.now.answers)) == (5, [session.ids[1]])
    assert b"quotes-the-customer" not in session.db.path.read_bytes()


def test_causes_are_renamed_merged_and_separated_without_losing_a_label(session):
    def ranked():
        return [(cause.name, cause.impact.transcripts) for cause in build(session.library, session.now).causes]

    for at, cause in enumerate(["loop", "Goes  round", "goes round", None]):
        session.label("Ana", at, "fail", cause=cause)
    loop, own = (causes.ensure(session.db, "default", name).pk for name in ("LOOP", "goes round"))
    store.group(session.db, [one for one in progress.failures(session.now) if not one.cause], own)
    review_causes.merge(session.db, "default", [own], loop)
    review_causes.merge(session.db, "default", [loop], own)
    assert ranked() == [("loop", 4)]
    review_causes.edit(session.db, "default", loop, "repeats", "interface")
    review_causes.merge(session.db, "default", [own], None)
    assert ranked() == [("Goes round", 3), ("repeats", 1)]
    assert causes.ensure(session.db, "default", "loop").pk == loop
    with pytest.raises(StudioError, match="Merge the two"):
        review_causes.edit(session.db, "default", own, "Repeats", None)


def test_the_curve_says_to_stop_after_twenty_with_no_new_cause_unless_notes_are_ungrouped(runs, draw):
    runs(22)
    session = draw()
    for at in range(22):
        session.label("Ana", at, "fail", cause={0: "bad error", 9: None}.get(at, "loop"))
        assert progress.curve(session.now).advice.startswith("Keep reading") == (at < 21)
    assert progress.curve(session.now).causes == [1] + [2] * 21
    assert "Group their notes" in progress.curve(session.now).advice
    session.label("Ana", 9, "pass")
    assert "unlikely to pay" in progress.curve(session.now).advice


def test_the_curve_does_not_say_to_keep_reading_when_nothing_is_left(runs, draw):
    runs(1)
    session = draw(reviewers=["Ana"])
    session.label("Ana", 0, "fail", cause="loop")
    assert "Another may find more" in progress.curve(session.now).advice
