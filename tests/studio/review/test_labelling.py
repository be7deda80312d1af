from concurrent.futures import ThreadPoolExecutor

import pytest

from storage import review as store
from storage import review_causes
from storage.changes import Change, Conflict
from storage.model import StudioError
from storage.tables.review import FixRow, Judgement
from studio.review import causes, labelling, progress
from studio.review.report import build


def write(session, was, **fields):
    """Ana's, on the first transcript. Returns the refusal, if there is one."""
    id = session.ids[0]
    return labelling.save(session.db, session.reviewer("Ana"), {id: fields | {"was": was}})["refused"].get(id)


def stored(session):
    return session.now.label((session.reviewer("Ana"), session.ids[0]))


def test_a_write_changes_only_its_fields_and_can_be_repeated(session):
    session.label("Ana", 0, "fail", 2, note="wrong order")
    loop = session.now.causes.named("loop").pk
    store.group(session.db, [(stored(session), Change({"cause": loop}, {"cause": None}))])
    for _ in range(2):
        assert write(session, {"note": "wrong order"}, note="wrong order, twice") is None
    assert (stored(session).state, stored(session).cause, stored(session).note) == ("done", loop, "wrong order, twice")


@pytest.mark.parametrize(
    ("was", "fields"),
    [
        ({"state": "draft"}, {"state": "deferred"}),
        ({"state": "draft", "verdict": None}, {"state": "done", "verdict": "fail"}),
        ({"newcomer": None, "verdict": "fail"}, {"newcomer": "no"}),
        ({}, {"state": "done", "verdict": "fail"}),
    ],
)
def test_a_write_from_a_stale_page_is_refused(session, was, fields):
    session.label("Ana", 0, "pass", note="fine")
    before = stored(session).answers_and_state()
    assert "changed elsewhere" in write(session, was, **fields)
    assert stored(session).answers_and_state() == before


def test_notes_typed_in_two_places_are_both_kept(session):
    session.label("Ana", 0, "pass", note="from one tab")
    assert "added to its note" in write(session, {"note": ""}, note="from ano")
    write(session, {"note": "from ano"}, note="from another")
    assert stored(session).note == "from one tab\nfrom another"


def test_a_cause_that_was_merged_meanwhile_can_still_be_changed(session):
    session.label("Ana", 0, "fail", cause="loop")
    loop, error, model = (session.now.causes.named(name).pk for name in ("loop", "bad error", "model error"))
    review_causes.merge(session.db, "default", [loop], error)
    assert (write(session, {"cause": error}, cause=model), stored(session).cause) == (None, model)


def test_a_resolution_and_a_fix_notice_a_newer_one(session):
    id, fix = session.ids[0], FixRow(review=session.id, cause=session.now.causes.named("loop").pk)
    store.resolve(session.db, session.id, id, Judgement(verdict="fail", note="agreed"))
    with pytest.raises(Conflict):
        store.resolve(session.db, session.id, id, Judgement(verdict="fail"))
    seen = session.now.resolutions[id]
    store.resolve(session.db, session.id, id, Judgement(verdict="pass"), seen)
    with pytest.raises(Conflict):
        store.reopen(session.db, seen)

    store.change_fix(session.db, fix, Change({"owner": "Ana"}, {"owner": ""}))
    store.change_fix(session.db, fix, Change({"status": "fixed"}, {"status": "open"}))
    with pytest.raises(Conflict):
        store.change_fix(session.db, fix, Change({"owner": "Ben"}, {"owner": ""}))
    assert [(one.owner, one.status) for one in session.now.fixes.values()] == [("Ana", "fixed")]


def test_eight_people_write_during_an_import_and_each_keeps_their_last_word(runs, draw):
    runs(4)
    session = draw(reviewers=[f"R{n}" for n in range(8)])

    def read(reviewer):
        for before, note in (("", "1"), ("1", "2"), ("1", "2"), ("2", f"{reviewer} 3")):
            sent = {"state": "done", "verdict": "pass", "note": note, "was": {"note": before}}
            assert labelling.save(session.db, reviewer, dict.fromkeys(session.ids, sent))["refused"] == {}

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
        {"was": 3},
    ],
)
def test_a_wrong_label_is_refused_without_holding_up_the_others(session, wrong):
    good = {"state": "done", "verdict": "pass", "note": "half an emoji \ud83d and a \0"}
    answer = labelling.save(session.db, session.reviewer("Ana"), {session.ids[0]: good | wrong, session.ids[1]: good})
    assert (list(answer["refused"]), list(session.now.answers)) == ([session.ids[0]], [session.ids[1]])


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
    store.group(
        session.db,
        [(one, Change({"cause": own}, {"cause": None})) for one in progress.failures(session.now) if not one.cause],
    )
    review_causes.merge(session.db, "default", [own], loop)
    review_causes.merge(session.db, "default", [loop], own)
    assert ranked() == [("loop", 4)]
    review_causes.edit(session.db, "default", loop, Change({"name": "repeats"}, {"name": "loop"}))
    review_causes.merge(session.db, "default", [own], None)
    assert ranked() == [("Goes round", 3), ("repeats", 1)]
    assert causes.ensure(session.db, "default", "loop").pk == loop
    with pytest.raises(StudioError, match="Merge the two"):
        review_causes.edit(session.db, "default", own, Change({"name": "Repeats"}, {}))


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
