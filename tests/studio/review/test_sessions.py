from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage import review as store
from storage.listing import Filter
from storage.model import StudioError
from storage.review_causes import Causes
from storage.tables.review import ItemRow, ReviewerRow, ReviewRow
from studio.export import review_share
from studio.review import progress, sessions
from studio.review.dealing import deal


def dealt(session):
    return {share.name: share.dealt for share in progress.shares(session.now)}


def test_a_session_is_fifty_transcripts_of_which_two_people_read_a_fifth(runs, draw):
    runs(60)
    session = draw(reviewers=["Ana", "Ben", "Cy"])
    assert Counter(Counter(transcript for _, transcript in session.now.dealt).values()) == {1: 40, 2: 10}
    assert dealt(session) == {"Ana": 20, "Ben": 20, "Cy": 20}
    assert draw("same").ids == session.ids
    assert set(draw("other", seed=2).ids) != set(session.ids)


def test_a_draw_takes_failures_only_or_spreads_across_outcomes_or_follows_a_filter(runs, draw):
    outcome = {opened.row.id: opened.row.outcome for opened in runs(20)}
    assert Counter(map(outcome.get, draw("a", draw="failures").ids)) == {"failed": 5}
    assert Counter(map(outcome.get, draw("b", draw="spread", size=10).ids)) == {"failed": 5, "passed": 5}
    assert Counter(map(outcome.get, draw("c", source=Filter(outcome="passed")).ids)) == {"passed": 15}


def test_a_later_session_can_draw_only_from_what_was_imported_since(session, runs, studio):
    command = ("review", "create", "second", "--reviewers", "Ana", "--since", "first", "--json")
    assert "imported since first" in studio(*command, status=1).stderr
    later = {opened.row.id for opened in runs(3, 100)}
    assert set(studio(*command).json["transcripts"]) == later


def test_a_spread_draw_reaches_a_rare_finding(runs, load, draw):
    runs(20)
    call = {"id": "c", "type": "function", "function": {"name": "find_order", "arguments": "{not json"}}
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "tool_calls": [call]}]
    [rare] = load({"outcome": "passed", "messages": messages})
    assert rare.row.id in draw(draw="spread", size=4).ids


@given(st.integers(1, 60), st.integers(1, 8), st.floats(0, 1))
def test_shares_differ_by_one_at_most_and_nobody_reads_a_transcript_twice(size, people, overlap):
    items = {str(n): ItemRow(transcript=str(n), readers=1 + (n < size * overlap)) for n in range(size)}
    reviewers = {f"r{n}": ReviewerRow(id=f"r{n}") for n in range(people)}
    assignments = deal(store.Review(ReviewRow(), items, reviewers, set(), {}, {}, Causes({}), {}))
    loads = [sum(who == reviewer for who, _ in assignments) for reviewer in reviewers]
    assert max(loads) - min(loads) <= 1
    assert Counter(id for _, id in assignments) == {id: min(item.readers, people) for id, item in items.items()}


def test_a_latecomer_takes_an_even_share_of_what_nobody_has_begun(runs, draw):
    runs(12)
    session = draw(overlap=0)
    ana = session.reviewer("Ana")
    *_, deferred = queue = session.now.queue(ana)
    for transcript in queue[:3]:
        session.label("Ana", session.ids.index(transcript), "pass")
    session.label("Ana", session.ids.index(deferred), None, state="deferred")
    sessions.join(session.db, session.now, ["Cy"])
    assert dealt(session) == {"Ana": 6, "Ben": 3, "Cy": 3}
    assert deferred in session.now.queue(ana)


def test_an_absent_reviewers_unread_share_goes_to_the_others_and_their_labels_stay(runs, draw):
    runs(12)
    session = draw(reviewers=["Ana", "Ben", "Cy"], overlap=0.5)
    session.label("Cy", session.ids.index(session.now.queue(session.reviewer("Cy"))[0]), "pass")
    sessions.excuse(session.db, session.now, "cy")
    assert sorted(dealt(session).values()) == [1, 8, 9]
    assert len(session.now.answers) == 1
    sessions.excuse(session.db, session.now, "Ben")
    with pytest.raises(StudioError, match="Nobody else"):
        sessions.excuse(session.db, session.now, "Ana")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"name": "FIRST"}, "already a review session"),
        ({"reviewers": [" ", ""]}, "1 to 50 reviewers"),
        ({"size": 10**6}, "size from 1 to 2,000"),
        ({"overlap": float("nan")}, "overlap from 0 to 1"),
        ({"source": Filter("empty")}, "no transcript in the project empty"),
    ],
)
def test_a_session_that_cannot_be_drawn_is_refused_with_the_reason(session, draw, options, reason):
    with pytest.raises(StudioError, match=reason):
        draw(**{"name": "second", **options})
    assert len(store.sessions(session.db)) == 1


def test_a_share_that_went_out_in_a_bundle_is_dealt_again_only_if_its_reader_is_away(runs, draw):
    runs(12)
    session = draw(overlap=0)
    ben = sessions.member(session.now, "Ben")
    share = session.now.queue(ben.id)
    assert len(list(review_share.lines(session.library, session.now, ben))) == 6
    for name in ("Cy", "Di"):
        sessions.join(session.db, session.now, [name])
    assert (session.now.queue(ben.id), dealt(session)) == (share, {"Ana": 2, "Ben": 6, "Cy": 2, "Di": 2})
    sessions.excuse(session.db, session.now, "Ben")
    assert dealt(session) == {"Ana": 4, "Ben": 0, "Cy": 4, "Di": 4}
