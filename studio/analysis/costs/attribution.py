"""What each decision was made of, in tokens. `charges.py` puts the prices on that."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from operator import itemgetter
from typing import TypeAlias

from importers.wire import WIRES, billing
from importers.wire.common import with_cache
from storage.meter import Counts, Meter, MeteredCall
from storage.model import PLAIN, Costs, Decision, DecisionCost, Reasoning, ResultCost, Usage, summed
from studio.analysis.costs import calibration
from studio.analysis.costs.calls import Price, price
from studio.analysis.costs.charges import priced
from studio.analysis.costs.estimates import Estimator, estimator, sealed_reasoning
from studio.analysis.costs.prices import Rates
from studio.analysis.run import Run, Setup

# In a log without gaps, a shortfall up to this size is the estimate's own error.
_TOLERANCE, _TOLERATED_TOKENS = 0.15, 100
_WRITES_GUESSED = "the log does not tell cache writes from reads, so its growth counts as written"

_Sizes: TypeAlias = tuple[int, int, int, int, int, int, int]  # the first fields of a `DecisionCost`


def estimator_for(run: Run) -> Estimator:
    """The one for the model that made most of the run's calls."""
    used = Counter([(decision.api, run.model(decision)) for decision in run.transcript.decisions])
    return estimator(*used.most_common(1)[0][0]) if used else estimator("openai-chat", None)


def costs(run: Run, own_prices: Mapping[str, Rates]) -> Costs:
    return priced(*measured(run, counted(run)), own_prices)


def counted(run: Run) -> Counts:
    counter = estimator_for(run)
    results = {id(result): counter.result(result) for message in run.messages for result in message.results}
    messages = [counter.message(message, results) for message in run.messages]
    return Counts(messages, [results[id(answer.result)] for answer in run.answers])


def measured(run: Run, counts: Counts) -> tuple[Costs, Meter]:
    """Its sizes, with no prices or rereads yet, and what `priced` needs besides."""
    counter, transcript, estimated = estimator_for(run), run.transcript, counts.messages
    estimated_ends = [0, *accumulate(estimated)]
    fixed, thinking = _fixed_parts(run, counter), _thinking_read_back(run)
    factor = calibration.factor(run, estimated_ends, fixed, counter.own_tokenizer)
    calibrated = estimated if factor == 1 else [round(size * factor) for size in estimated]
    system_ends, result_ends = (
        [0, *accumulate([size * (m.role == role) for m, size in zip(run.messages, calibrated, strict=True)])]
        for role in ("system", "tool")
    )

    ends = [0, *accumulate(calibrated)]
    sizes: list[_Sizes] = []
    usages: dict[Decision, Usage] = {}
    for decision in transcript.decisions:
        prompt, tools = fixed[decision]
        history = counter.per_request + thinking.get(decision, 0)
        estimate, system, results = history + prompt + tools, 0, 0
        for start, stop in decision.context:
            estimate += estimated_ends[stop] - estimated_ends[start]
            history += ends[stop] - ends[start]
            system += system_ends[stop] - system_ends[start]
            results += result_ends[stop] - result_ends[start]
        prompt, tools = round(prompt * factor), round(tools * factor)
        explained, output = prompt + tools + history, ends[decision.reply[1]] - ends[decision.reply[0]]
        usage = _usage(decision.usage, explained, output)
        unlogged = (usage.input or 0) - explained
        if unlogged <= 0 or (unlogged <= _TOLERANCE * explained + _TOLERATED_TOKENS and not run.gaps(decision)):
            unlogged = 0
        if decision.error is None:
            usages[decision] = usage
        sizes.append((prompt + system, tools, history - system - results, results, unlogged, estimate, output))

    _borrow_unlogged(run, sizes, usages)
    meter = _meter(run, usages, _guess_cache_writes(run, usages))
    result_sizes = []
    for answer, count in zip(run.answers, counts.results, strict=True):
        number = answer.action.decision.number if answer.action and answer.action.decision else None
        tokens = round(count * factor)
        result_sizes.append(ResultCost(answer.tool, number, answer.message, answer.part, tokens, 0, None))
    decisions = tuple([DecisionCost(*size, None) for size in sizes])
    return Costs(tuple(calibrated), decisions, tuple(result_sizes), None), meter


def _meter(run: Run, usages: Mapping[Decision, Usage], guessed: set[Decision]) -> Meter:
    calls = [
        MeteredCall(
            position,
            decision.number,
            run.model(decision),
            decision.started_at,
            decision.context,
            _with_terms(run, decision, usage),
            decision.usage is not None,
            _is_reported(decision),
            _WRITES_GUESSED if decision in guessed and not usage.billing.logged_usd else "",
        )
        for position, decision in enumerate(run.transcript.decisions)
        if (usage := usages.get(decision))
    ]
    return Meter(calls, _whole_usage(run, usages))


def _borrow_unlogged(run: Run, sizes: list[_Sizes], usages: dict[Decision, Usage]) -> None:
    """A call with no usage was sent the same unlogged prompt and tools as its neighbour, and cached as the others."""
    counted: dict[int, list[tuple[int, Usage]]] = defaultdict(list)  # by thread, with their positions
    uncounted = []
    for position, decision in enumerate(run.transcript.decisions):
        if decision.usage and decision.usage.input and decision in usages:
            counted[decision.thread].append((position, usages[decision]))
        elif decision in usages and not _is_reported(decision) and run.gaps(decision):
            uncounted.append((position, decision))
    totals = {thread: summed(usage for _, usage in calls) for thread, calls in counted.items()} if uncounted else {}
    for position, decision in uncounted:
        if calls := counted.get(decision.thread):
            neighbour, _ = calls[max(0, bisect_right(calls, position, key=itemgetter(0)) - 1)]
            system, tools, conversation, results, _, estimate, output = sizes[position]
            unlogged, total = sizes[neighbour][4], totals[decision.thread]
            sizes[position] = (system, tools, conversation, results, unlogged, estimate + unlogged, output)
            tokens = (usages[decision].input or 0) + unlogged
            cached = tokens * total.cache_read // (total.input or 1)
            usages[decision] = replace(usages[decision], input=tokens, cache_read=cached)


def _guess_cache_writes(run: Run, usages: dict[Decision, Usage]) -> set[Decision]:
    """Cline's history has one count for reads and writes, though Claude's writes cost twelve times as much."""
    if run.transcript.format != "cline" or any(usage.cache_write for usage in usages.values()):
        return set()
    guessed, before = set(), 0
    for decision, usage in usages.items():
        if usage.cache_read > before and "claude" in (run.model(decision) or "").lower():
            usages[decision] = replace(usage, cache_read=before, cache_write=usage.cache_read - before)
            guessed.add(decision)
        before = usage.cache_read
    return guessed


def _fixed_parts(run: Run, counter: Estimator) -> dict[Decision, tuple[int, int]]:
    """Each call's tokens outside its history: the system prompt, and the tools."""
    by_setup: dict[Setup, tuple[int, int]] = {}
    fixed = {}
    for decision in run.transcript.decisions:
        if (setup := run.setup(decision)) not in by_setup:
            prompt = counter.per_message + counter.text(setup.system) if setup.system else 0
            by_setup[setup] = (prompt, counter.tools(setup.tools) + counter.settings(decision.request))
        prompt, tools = by_setup[setup]
        # Most APIs put the tools into the system message, if there is one.
        has_system = prompt or (decision.context and run.messages[decision.context[0][0]].role == "system")
        if tools and (not has_system or WIRES[decision.api].TOOL_RULES.shown_apart):
            tools += counter.per_message
        fixed[decision] = (prompt, tools)
    return fixed


def _thinking_read_back(run: Run) -> dict[Decision, int]:
    """Each call's sealed reasoning since the user last spoke."""
    sizes = [
        sealed_reasoning(message) if message.parts and type(message.parts[0]) is Reasoning else 0
        for message in run.messages
    ]
    if not any(sizes):
        return {}
    ends = [0, *accumulate(sizes)]
    turn_starts = [0, *accumulate([(i + 1) * (m.role == "user") for i, m in enumerate(run.messages)], max)]
    thinking = dict.fromkeys(run.transcript.decisions, 0)
    for decision in thinking:
        for start, stop in reversed(decision.context):
            thinking[decision] += ends[stop] - ends[max(start, turn_starts[stop])]
            if turn_starts[stop] > start:
                break
    return thinking


def _usage(reported: Usage | None, input_tokens: int, output_tokens: int) -> Usage:
    """What to price: reported usage where there is any, otherwise the estimate."""
    if reported is None:
        return Usage(input_tokens, output_tokens)
    if reported.input is None:
        reported = replace(reported, input=max(input_tokens, reported.cache_read + reported.cache_write))
    return with_cache(replace(reported, output=output_tokens) if reported.output is None else reported)


def price_of(run: Run, decision: Decision, usage: Usage, own_prices: Mapping[str, Rates]) -> Price | None:
    return price(run.model(decision), _with_terms(run, decision, usage), decision.started_at, own_prices)


def _with_terms(run: Run, decision: Decision, usage: Usage) -> Usage:
    """With the terms of billing that the log states elsewhere."""
    if run.transcript.format.endswith("-batch"):
        usage = replace(usage, billing=replace(usage.billing, tier="batch"))
    elif isinstance(response := decision.response, dict) and usage.billing == PLAIN:
        # What format 1 stored has it in the response alone.
        counts = WIRES[decision.api].usage(response.get("usage"))
        if (
            stored := billing.billed(counts, tier=billing.tier(response.get("service_tier")))
        ) and stored.billing != PLAIN:
            usage = replace(usage, billing=stored.billing)
    return usage


def _whole_usage(run: Run, usages: Mapping[Decision, Usage]) -> tuple[Usage, Usage] | None:
    """The run's own total, and how much of it the calls report. None if it leaves out calls, such as a sub-agent's."""
    if not (whole := run.transcript.usage) or not whole.input:
        return None
    whole, itemised = with_cache(whole), summed(usage.billed for d, usage in usages.items() if d.usage)
    return (whole, itemised) if (itemised.input or 0) <= (whole.input or 0) else None


def _is_reported(decision: Decision) -> bool:
    if (usage := decision.usage) is None:
        return False
    is_stated = usage.billing.from_cache or usage.billing.charged_usd is not None
    return is_stated or (usage.input is not None and usage.output is not None)
