import pytest

from studio.review.agreement import measure


def of(*reviewers):
    """A string for each reviewer, with a letter for each transcript and a dot where there is no label."""
    return measure(
        {str(n): said for n, said in enumerate(unit) if said != "."} for unit in zip(*reviewers, strict=True)
    )


# From scikit-learn 1.9.1 (two reviewers), statsmodels 0.15.0 (more) and krippendorff 0.9.0.
@pytest.mark.parametrize(
    ("labels", "kappa", "alpha"),
    [
        (["ppffpfppfp", "pfffpfpppp"], 0.5833333333, 0.6041666667),
        (["pp.fpfp.fpf", "pfff.fppp.f"], 0.4166666667, 0.4583333333),
        (["ppffpfppfp", "pfffpfpppp", "ppfppffpfp"], 0.4444444444, 0.4629629630),
        (["pf.pf.", "p.fp.f", ".ff.pf"], 0.6571428571, 0.6857142857),
        (["pfpf", "fpfp"], -1, -0.75),
        (["pppp", "ppfp"], 0, 0),
    ],
)
def test_kappa_and_alpha_match_independent_implementations(labels, kappa, alpha):
    assert (of(*labels).kappa, of(*labels).alpha) == pytest.approx((kappa, alpha), abs=1e-9)


def test_alpha_weighs_transcripts_that_have_different_numbers_of_labels():
    assert of("pf..pf.fp", "p.fp.ff.f", ".ffppfffp").alpha == pytest.approx(0.8020833333)


def test_the_interval_of_alpha_is_the_jackknife_and_is_withheld_where_that_claims_certainty():
    assert of("ppffpfppfp", "pfffpfpppp").alpha_interval == pytest.approx((0.0685209871, 1))
    assert of("ppffpf", "ppffpf").alpha_interval is None


def test_with_no_overlap_everything_is_undefined():
    found = of("pf..", "..fp")
    assert (found.transcripts, found.raw, found.kappa, found.alpha) == (0, None, None, None)


@pytest.mark.parametrize("labels", [("pppf", "ppp."), ("fff", "fff", "ff.")])
def test_with_no_variation_only_raw_agreement_is_defined(labels):
    assert (of(*labels).raw, of(*labels).kappa, of(*labels).alpha) == (1, None, None)


def test_steps_agree_exactly_or_within_two_messages():
    found = measure([], [[4, 4], [4, 6], [4, 7], [9, 9], [1]])
    assert (found.step_pairs, found.step_exact, found.step_near) == (4, 0.5, 0.75)
