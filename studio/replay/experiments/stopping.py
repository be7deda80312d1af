"""When an experiment on one decision has samples enough: a group sequential test, with the same bar at each look."""

from studio.replay.experiments.verdicts import Pair, judge

LOOKS = (4, 6, 8, 10, 13, 16, 20)  # samples of each arm
# From this many answers in each arm, it gives up if the arms are at most this many answers apart.
_HOPELESS = {8: 0, 10: 1, 13: 2, 16: 3}


def is_settled(pair: Pair) -> bool:
    """The verdict is clear, or more samples are unlikely to make it so."""
    if not pair.is_complete:
        return True  # every call of an arm failed
    verdict = judge([pair], sequential=True).verdict
    if verdict in ("better", "worse") or (verdict == "unproven" and not pair.edited.met):
        return True
    arms = pair.control, pair.edited
    if all(arm.observations == 1 and arm.samples >= LOOKS[0] for arm in arms):
        return True  # at temperature 0, each arm repeats one answer
    # By rates, since errors can leave the arms with different numbers of answers.
    apart = max(abs(pair.met().change), abs(pair.not_missed().change)) * min(arm.observations for arm in arms)
    answers = min(arm.samples for arm in arms)
    return any(answers >= fewest and round(apart) <= gap for fewest, gap in _HOPELESS.items())
