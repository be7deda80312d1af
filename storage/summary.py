"""The figures that a list shows for a transcript."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from storage import responses, stored_costs
from storage.meter import Counts, Meter
from storage.model import Costs, JsonObject, Transcript
from storage.profile import ToolProfile
from storage.scans import Figures


def _total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def figures(
    project: str,
    transcript: Transcript,
    about: JsonObject,
    costs: Costs,
    counts: Counts,
    meter: Meter,
    profile: ToolProfile,
) -> Figures:
    """`about` holds the columns that describe the run: its title, outcome, task, fields, time and number of calls."""
    summary = about | summarise(transcript, costs)
    packed = stored_costs.pack(costs, counts, meter, profile)
    return Figures(summary, packed, list(responses.rows(project, transcript, costs)), profile)


def summarise(transcript: Transcript, costs: Costs) -> dict[str, Any]:
    answered = [pair for pair in zip(transcript.decisions, costs.decisions, strict=True) if pair[0].error is None]
    usages = [transcript.usage] if transcript.usage else [d.usage.billed for d, _ in answered if d.usage]
    input_tokens, output_tokens = _total(u.input for u in usages), _total(u.output for u in usages)
    reported = sum([usage.input is not None for usage in usages])
    named = [decision for decision in transcript.decisions if decision.model]
    own = [decision for decision in named if transcript.threads[decision.thread].kind != "subagent"]
    models = Counter(decision.model for decision in own or named)
    return {
        "format": transcript.format,
        "model": models.most_common(1)[0][0] if models else transcript.supplied.model,
        "origin_id": transcript.origin and transcript.origin.transcript_id,
        "messages": len(transcript.messages),
        "decisions": len(answered),
        "failed_calls": len(transcript.decisions) - len(answered),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        **prices(costs),
        "copied_decisions": 0,
        "gross_input_tokens": input_tokens,
        "gross_output_tokens": output_tokens,
        "usage_complete": bool(usages) and reported == (1 if transcript.usage else len(answered)),
        "input_tokens_estimated": sum([cost.estimate for _, cost in answered]),
        "output_tokens_estimated": sum([cost.output for _, cost in answered]),
        "carried_tokens": sum([result.carried_tokens for result in costs.results]),
    }


def prices(costs: Costs) -> dict[str, Any]:
    """The columns that a price changes. `billing` then takes copies out of `cost_usd`."""
    return {"cost_usd": costs.total_usd, "gross_cost_usd": costs.total_usd, "cost_is_estimate": costs.is_estimate}
