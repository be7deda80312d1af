"""Where a session stands: who has read how much, what is disputed, and whether more reading still pays."""

from collections.abc import Sequence
from dataclasses import dataclass

from storage.review import Review
from storage.tables.review import LabelRow, ResolutionRow

SATURATED_AFTER = 20  # transcripts in a row with no new cause


@dataclass(frozen=True)
class Share:
    id: str
    name: str
    away: bool
    dealt: int
    done: int
    deferred: int
    handed_out: int  # unread, and in a bundle


def shares(review: Review) -> list[Share]:
    found = []
    for id, reviewer in review.reviewers.items():
        queue = review.queue(id)
        states = [review.labels[id, transcript].state for transcript in queue if (id, transcript) in review.labels]
        handed_out = sum(one[0] == id and not review.is_done(one) for one in review.handed_out)
        done, deferred = states.count("done"), states.count("deferred")
        found.append(Share(id, reviewer.name, reviewer.away, len(queue), done, deferred, handed_out))
    return found


def unread(review: Review) -> int:
    return sum(not review.is_done(assignment) for assignment in review.dealt)


def standing(review: Review, transcript: str) -> Sequence[LabelRow | ResolutionRow]:
    """What counts for a transcript: its resolution, or else its labels."""
    resolution = review.resolutions.get(transcript)
    return [resolution] if resolution else review.answers.get(transcript, [])


def judged(review: Review) -> list[str]:
    return [transcript for transcript in review.items if standing(review, transcript)]


def verdict(review: Review, transcript: str) -> str | None:
    """None while it is unread or disputed."""
    verdicts = {judgement.verdict for judgement in standing(review, transcript)}
    return verdicts.pop() if len(verdicts) == 1 else None


def failures(review: Review) -> list[LabelRow | ResolutionRow]:
    return [one for transcript in review.items for one in standing(review, transcript) if one.verdict == "fail"]


def differences(review: Review, transcript: str) -> list[str]:
    """What a transcript's labels disagree on. A question that someone skipped is no disagreement."""
    labels = review.answers.get(transcript, [])
    if len({label.verdict for label in labels}) > 1:
        return ["verdict"]
    failed = [label for label in labels if label.verdict == "fail"]
    answers: dict[str, set[str | None]] = {
        "step": {label.step for label in failed},
        "newcomer": {label.newcomer for label in failed} - {"unsure"},
        "cause": {review.causes.name(label.cause) for label in failed},
        "tool": {label.tool for label in failed},
    }
    return [question for question, given in answers.items() if len(given - {None, ""}) > 1]


def disagreements(review: Review) -> dict[str, list[str]]:
    """Those still to resolve, with the ones on the verdict first."""
    found = [(id, on) for id in review.answers if id not in review.resolutions and (on := differences(review, id))]
    return dict(sorted(found, key=lambda pair: pair[1] != ["verdict"]))


@dataclass(frozen=True)
class Curve:
    causes: list[int]  # distinct causes after each transcript, in the order of reading
    since_new: int
    ungrouped: int  # failures since the last new cause that have none, and so may hide one
    is_finished: bool

    @property
    def advice(self) -> str:
        if self.since_new < SATURATED_AFTER and self.is_finished:
            return f"The session ended before {SATURATED_AFTER} in a row brought no new cause. Another may find more."
        if self.since_new < SATURATED_AFTER:
            return f"Keep reading until {SATURATED_AFTER} in a row bring no new cause. So far: {self.since_new}."
        quiet = f"The last {self.since_new} transcripts brought no new cause"
        if self.ungrouped:
            return f"{quiet}, but some failures among them have none. Group their notes before you stop."
        return f"{quiet}. More reading is unlikely to pay."


def curve(review: Review) -> Curve:
    seen: set[str] = set()
    counts, since_new, ungrouped = [], 0, 0
    for transcript in sorted(review.answers, key=lambda id: min(one.answered_at or 0 for one in review.answers[id])):
        named = {review.causes.name(one.cause) for one in standing(review, transcript) if one.verdict == "fail"}
        if new := named - seen - {""}:
            seen |= new
            since_new = ungrouped = 0
        else:
            since_new += 1
            ungrouped += named == {""}
        counts.append(len(seen))
    return Curve(counts, since_new, ungrouped, not unread(review))
