"""The figures that a list shows for a transcript."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from math import isfinite
from typing import Any

from storage import responses
from storage.model import Costs, Json, Transcript
from storage.profile import ToolProfile
from storage.scans import Figures, pack_costs

_MAX_FIELDS = 60
_MAX_FIELD_CHARS = 160


def _total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _short_values(value: Json, path: str, depth: int) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        for key, item in value.items() if depth else ():
            yield from _short_values(item, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list):
        if value and all(isinstance(item, str) for item in value) and sum(map(len, value)) <= _MAX_FIELD_CHARS:
            yield path, value
    elif isinstance(value, str):
        if len(value) <= _MAX_FIELD_CHARS:
            yield path, value
    elif isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        yield path, value


def figures(project: str, transcript: Transcript, title: str, costs: Costs, profile: ToolProfile) -> Figures:
    summary = {"title": title, **_summarise(transcript, costs)}
    return Figures(summary, pack_costs(costs), list(responses.rows(project, transcript, costs)), profile)


def _summarise(transcript: Transcript, costs: Costs) -> dict[str, Any]:
    answered = [pair for pair in zip(transcript.decisions, costs.decisions, strict=True) if pair[0].error is None]
    usages = [transcript.usage] if transcript.usage else [d.usage for d, _ in answered if d.usage]
    input_tokens, output_tokens = _total(u.input for u in usages), _total(u.output for u in usages)
    reported = sum([usage.input is not None for usage in usages])
    models = Counter(decision.model for decision in transcript.decisions if decision.model)
    timed = [(d.started_at, d.started_at + (d.seconds or 0)) for d in transcript.decisions if d.started_at]
    started_at = min(timed)[0] if timed else None
    messages = transcript.messages
    return {
        "format": transcript.format,
        "model": models.most_common(1)[0][0] if models else transcript.supplied.model,
        "outcome": transcript.outcome,
        "task": transcript.task,
        "fields": dict(islice(_short_values(transcript.metadata, "", 3), _MAX_FIELDS)),
        "origin_id": transcript.origin and transcript.origin.transcript_id,
        "started_at": started_at,
        "seconds": started_at and (max(end for _, end in timed) - started_at or None),
        "messages": len(messages),
        "decisions": len(answered),
        "failed_calls": len(transcript.decisions) - len(answered),
        "tool_calls": sum([len(messages[i].calls) for decision, _ in answered for i in range(*decision.reply)]),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cost_usd": costs.total_usd,
        "copied_decisions": 0,
        "gross_input_tokens": input_tokens,
        "gross_output_tokens": output_tokens,
        "gross_cost_usd": costs.total_usd,
        "usage_complete": bool(usages) and reported == (1 if transcript.usage else len(answered)),
        "input_tokens_estimated": sum([cost.estimate for _, cost in answered]),
        "output_tokens_estimated": sum([cost.output for _, cost in answered]),
        "carried_tokens": sum([result.carried_tokens for result in costs.results]),
    }
