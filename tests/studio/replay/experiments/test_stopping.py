"""The sequential test's error rates, summed exactly over every path, and its use by a replay."""

import time
from collections import Counter
from functools import cache
from itertools import product

import pytest
from scipy.stats import binom

from studio.jobs.budget import Spend
from studio.replay.experiments import experiments
from studio.replay.experiments.stopping import LOOKS, is_settled
from studio.replay.experiments.verdicts import ArmResults, Pair, judge
from studio.replay.playback.samples import Sample, Score
from tests.logs import says, user
from tests.strict_server import Fault, StrictServer, call
from tests.studio.replay.experiments.test_jobs import GET_ORDER
from tests.studio.replay.experiments.test_verdicts import arm
from tests.studio.replay.shop import CLEARER, cancellation, finish, log, persuadable, proposal_for, run


@cache
def ending(before, after, samples):
    pair = Pair(arm(before, samples), arm(after, samples))
    return judge([pair], sequential=True) if samples == LOOKS[-1] or is_settled(pair) else None


def endings(rate_before, rate_after):
    """Each way to end, as its judgement, its number of calls and its chance."""
    going, taken = {(0, 0): 1.0}, 0
    for look in LOOKS:
        batch, taken, reached = look - taken, look, Counter()
        gains = [list(enumerate(binom.pmf(range(batch + 1), batch, rate))) for rate in (rate_before, rate_after)]
        for ((before, after), chance), (more_before, first), (more_after, second) in product(going.items(), *gains):
            reached[before + more_before, after + more_after] += chance * first * second
        going = {counts: chance for counts, chance in reached.items() if not ending(*counts, look)}
        yield from ((ending(*counts, look), 2 * look, reached[counts]) for counts in reached.keys() - going.keys())


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.35, 0.5, 0.8])
def test_the_p_of_an_edit_with_no_effect_is_valid_at_every_level(rate):
    ends = list(endings(rate, rate))
    assert sum(chance for _, _, chance in ends) == pytest.approx(1)
    assert sum(chance for found, _, chance in ends if found.verdict == "better") <= 0.023
    for level in (0.05, 0.01, 0.001):
        assert sum(chance for found, _, chance in ends if found.p <= level) <= level


def test_a_change_from_a_fifth_to_four_fifths_is_seen_in_twenty_calls_on_average():
    ends = list(endings(0.2, 0.8))
    assert sum(chance for found, _, chance in ends if found.verdict == "better") > 0.96
    assert sum(calls * chance for _, calls, chance in ends) <= 20
    assert [calls for _, calls, chance in endings(0, 1) if chance] == [8]


def test_an_unproven_sample_does_not_end_a_test_that_the_edit_may_yet_win():
    def edited(met, unproven):
        doubtful = Sample("done", Score("unproven", doubt="unanswered"))
        return ArmResults([*arm(met, met).done, *[doubtful] * unproven])

    assert not is_settled(Pair(arm(0, 4), edited(3, 1)))
    assert is_settled(Pair(arm(0, 4), edited(0, 4)))


def test_giving_up_goes_by_rates_when_errors_leave_the_arms_unequal():
    assert not is_settled(Pair(arm(9, 10), arm(9, 16)))
    assert is_settled(Pair(arm(10, 10), arm(13, 13)))


def test_arms_that_each_repeat_one_answer_at_temperature_0_end_at_the_first_look():
    assert is_settled(Pair(arm(0, 4, repeat_key="wrong"), arm(4, 4, repeat_key="right")))


def until_clear(library, opened, server, **options):
    sequential = {"samples": LOOKS[-1], "stops_early": True}
    return proposal_for(library, opened, server, edits=CLEARER, expect=GET_ORDER, **sequential, **options)


@pytest.mark.parametrize(
    ("slips", "verdict", "calls"), [(0, "better", 8), (1, "better", 12), (99, "not enough evidence", 16)]
)
def test_a_replay_stops_at_the_first_look_that_settles_it(library, load, slips, verdict, calls):
    left = iter(range(slips))

    def model(request):
        is_edited = "by its id" in request.tools["get_order"]["description"]
        return call("search_help", query="A1") if is_edited and next(left, None) is not None else persuadable(request)

    with StrictServer(model) as server:
        done = run(library, until_clear(library, load(cancellation())[0], server))
        assert (done.state, done.judgement.verdict, len(server.requests)) == ("done", verdict, calls)
        assert finish(library, done.row.id).finished == len(server.requests) == calls
    assert done.to_json()["stopped_early"] and done.progress == f"{calls} of up to 40 samples"
    assert ("more were unlikely" in done.judgement.sentence) == (verdict != "better")


def test_a_cap_or_an_outage_gives_no_verdict_and_it_goes_on_from_there(library, load):
    is_down = True
    with StrictServer(lambda request: Fault(400) if is_down else persuadable(request)) as server:
        down = run(library, until_clear(library, load(cancellation())[0], server))
        assert (down.judgement.verdict, len(server.requests)) == ("not enough evidence", 8)
        assert down.judgement.sentence.endswith("since none in that arm could be scored.")
        is_down = False
        assert finish(library, down.row.id, Spend(0, 0), retry_errors=True).judgement.p is None
        done = finish(library, down.row.id, Spend(5, 0), retry_errors=True)
        assert (done.judgement.verdict, len(server.requests)) == ("better", 16)


def test_a_long_request_is_answered_once_before_it_is_repeated(library, load):
    under_way = []

    def slow(request):
        time.sleep(0.05)
        under_way.append(len(server.requests))
        return persuadable(request)

    with StrictServer(slow) as server:
        run(library, until_clear(library, load(log(user("Where is A1? " * 400), says("No idea.")))[0], server))
    assert max(under_way[:2]) <= 2 < len(under_way)


def test_a_stopped_replay_of_a_fixed_size_is_finished_at_that_size(library, load):
    [opened] = load(cancellation())
    with StrictServer(persuadable) as server:
        fixed = proposal_for(library, opened, server, edits=CLEARER, expect=GET_ORDER, samples=LOOKS[-1])
        stopped = finish(library, experiments.submit(library, "default", fixed, "a test"), Spend(0, 0))
        done = finish(
            library, experiments.submit(library, "default", until_clear(library, opened, server), ""), fixed.cap
        )
    assert (done.row.id, done.finished, "early" in done.judgement.sentence) == (stopped.row.id, 40, False)
