import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy.stats import binomtest, fisher_exact

from studio.analysis.statistics import fisher, holm, newcombe, sign_flip, wilson
from studio.replay.experiments.verdicts import ArmResults, Pair, judge
from studio.replay.playback.samples import Sample, Score


def arm(met, of, **fields):
    return ArmResults(Sample("done", Score("met" if n < met else "missed"), **fields) for n in range(of))


def test_known_values():
    assert fisher(0, 3, 3, 3) == pytest.approx(0.10)
    assert fisher(2, 10, 8, 10) == pytest.approx(0.0230, abs=5e-5)
    assert newcombe(2, 10, 8, 10) == pytest.approx((0.162, 0.803), abs=5e-4)
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=5e-5)
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])


@given(*[some.integers(0, 30)] * 4)
def test_fisher_agrees_with_scipy(a, b, c, d):
    assert fisher(a, a + b, c, c + d) == pytest.approx(fisher_exact([[a, b], [c, d]]).pvalue)


@given(some.integers(1, 30), some.integers(0, 30))
def test_sign_flips_of_single_samples_are_the_exact_mcnemar_test(fixed, broken):
    changes = [Fraction(1)] * fixed + [Fraction(-1)] * broken + [Fraction(0)]
    assert sign_flip(changes) == pytest.approx(binomtest(fixed, fixed + broken).pvalue)


def test_changes_with_too_many_sums_to_count_are_still_tested():
    changes = [Fraction(1, prime) for prime in (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59)]
    assert sign_flip(changes) < 0.001
    assert sign_flip([*changes, *(-change for change in changes)]) == 1


def drawn(draw, rate, samples):
    return arm(sum(draw.random() < rate for _ in range(samples)), samples)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.75])
def test_an_edit_with_no_effect_on_one_decision_is_rarely_called_a_change(rate):
    draw = random.Random(1)
    verdicts = [judge([Pair(drawn(draw, rate, 20), drawn(draw, rate, 20))]).verdict for _ in range(1000)]
    assert verdicts.count("not enough evidence") >= 950


@pytest.mark.parametrize(("samples", "per_transcript", "swing"), [(1, 1, 0), (3, 1, 0), (5, 4, 0.3)])
def test_an_edit_with_no_effect_on_many_decisions_is_rarely_called_a_change(samples, per_transcript, swing):
    """With a swing, it helps some transcripts as much as it harms others."""
    draw = random.Random(1)

    def pairs():
        for transcript in range(40 // per_transcript):
            rate, shift = draw.uniform(0.3, 0.7), draw.choice([-swing, swing])
            for _ in range(per_transcript):
                yield Pair(drawn(draw, rate, samples), drawn(draw, rate + shift, samples), str(transcript))

    assert [judge(list(pairs())).verdict for _ in range(400)].count("not enough evidence") >= 380


def test_a_verdict_has_a_direction():
    assert judge([Pair(arm(2, 10), arm(8, 10))]).verdict == "better"
    assert judge([Pair(arm(8, 10), arm(2, 10))]).verdict == "worse"
    assert judge([Pair(arm(0, 3), arm(3, 3))]).verdict == "not enough evidence"


def test_decisions_of_one_transcript_are_one_piece_of_evidence():
    assert judge([Pair(arm(0, 1), arm(1, 1), "same") for _ in range(12)]).verdict == "not enough evidence"
    assert judge([Pair(arm(0, 1), arm(1, 1), str(n)) for n in range(12)]).verdict == "better"
