"""How figures are written, the same on every page and in every report. `~` marks an estimate."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from storage.tables.transcripts import TranscriptRow


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def seconds(number: float) -> str:
    return f"{number:,g} second{'' if number == 1 else 's'}"


def tokens(number: float) -> str:
    if number >= 999_500:
        return f"{number / 1e6:,.1f}M"
    return f"{number / 1e3:.0f}k" if number >= 10_000 else f"{number:,.0f}"


def dollars(amount: float | None, *, estimated: bool = False) -> str:
    if amount is None:
        return "no price"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"{'~' if estimated else ''}${amount:,.{4 if 0 < amount < 0.01 else 3 if 0 < amount < 1 else 2}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def started(row: "TranscriptRow") -> str:
    """In UTC. The very start of a day is a date that came with no time."""
    if not row.started_at:
        return ""
    return datetime.fromtimestamp(row.started_at, UTC).strftime(
        "%Y-%m-%d %H:%M" if row.started_at % 86_400 else "%Y-%m-%d"
    )


def input_tokens(row: "TranscriptRow") -> str:
    reported = row.input_tokens or 0
    return tokens(reported) if row.usage_complete else f"~{tokens(max(reported, row.input_tokens_estimated))}"


def cost(row: "TranscriptRow") -> str:
    return dollars(row.cost_usd, estimated=row.cost_is_estimate)


def copied(row: "TranscriptRow") -> str:
    return f"{count(row.copied_decisions, 'decision')} billed elsewhere" if row.copied_decisions else ""
