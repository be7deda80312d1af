"""Two sessions side by side, to see whether a fix held."""

from collections import Counter
from dataclasses import dataclass, replace

from storage import review as store
from storage.model import StudioError
from storage.review import Review
from storage.sqlite.database import Database
from storage.tables.review import ReviewRow
from studio.analysis import statistics
from studio.review import progress

ANY_FAILURE = "any failure"


@dataclass(frozen=True)
class Change:
    cause: str
    status: str | None  # of its fix in the earlier session
    before: int
    after: int
    p: float | None = None  # Fisher's; for causes, adjusted for their number
    verdict: statistics.Verdict | None = None


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    read: tuple[int, int]
    changes: list[Change]
    untested: str | None  # why the counts are given without a verdict


def earlier_sessions(db: Database, later: ReviewRow) -> list[ReviewRow]:
    """Those that read earlier runs, in any project. A baseline may well be drawn after the session that it is for."""
    periods = store.periods(db)

    def is_earlier(row: ReviewRow) -> bool:
        # By when the runs were made, else by when they were imported, whichever does not overlap.
        for own, other in zip(periods.get(row.id, ()), periods.get(later.id, ()), strict=False):
            if own and other and (own.last < other.first or other.last < own.first):
                return own.last < other.first
        return row.created_at < later.created_at

    return [row for row in store.sessions(db) if is_earlier(row)]


def check_order(db: Database, before: ReviewRow, after: ReviewRow) -> None:
    """The other way round, a fix that held would be called worse."""
    if before.id not in {row.id for row in earlier_sessions(db, after)}:
        raise StudioError(
            f"The runs of the session {before.name!r} are not earlier than those of {after.name!r}. "
            "Ask for the later session's report, and name the earlier one to compare with."
        )


def compare(before: Review, after: Review) -> Comparison:
    def name(review: Review, pk: int | None) -> str:  # across projects, causes meet by name
        own = review.causes.name(pk)
        return after.causes.name(same.pk) if (same := after.causes.named(own)) else own

    sides = (before, after)
    read = [set(progress.judged(review)) for review in sides]
    named = [{(name(review, one.cause), one.transcript) for one in progress.failures(review)} for review in sides]
    was, now = (Counter(cause for cause, _ in pairs if cause) for pairs in named)
    statuses = {name(before, row.pk): fix.status for row in before.causes.current if (fix := before.fix_of(row.pk))}
    causes = sorted(was | now, key=lambda cause: (-was[cause], -now[cause], cause))
    failed = [len({transcript for _, transcript in pairs}) for pairs in named]
    changes = [Change(ANY_FAILURE, None, failed[0], failed[1])]
    changes += [Change(cause, statuses.get(cause), was[cause], now[cause]) for cause in causes]

    untested = None
    if before.row.selective or after.row.selective:
        untested = "A session was drawn by outcome, by finding or from a selection, so these are counts and no more."
    elif before.row.conditions != after.row.conditions:
        untested = "The sessions were drawn from different kinds of run, so these are counts and no more."
    elif not all(read):
        untested = "One of the sessions has not been read yet."
    elif shared := len(read[0] & read[1]):
        untested = f"The sessions share {shared:,} of their transcripts. To test a fix, draw from later runs only."
    else:
        sizes = len(read[0]), len(read[1])
        overall, *each = [statistics.fisher(c.before, sizes[0], c.after, sizes[1]) for c in changes]
        changes = [
            replace(c, p=p, verdict=statistics.verdict(p, c.before / sizes[0] - c.after / sizes[1]))
            for c, p in zip(changes, [overall, *statistics.holm(each)], strict=True)
        ]
    return Comparison((before.row.name, after.row.name), (len(read[0]), len(read[1])), changes, untested)
