"""What each decision was made of, and what each tool result cost over the rest of the run.

Contexts are ranges, so running totals make this linear however often a message is read again.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate

from storage.model import Costs, Decision, DecisionCost, ResultCost, Span, Usage
from studio.analysis import prices
from studio.analysis.estimates import Estimator, estimator
from studio.analysis.prices import Rates
from studio.analysis.run import Run, Setup


def _within(totals: list[int], context: Iterable[Span]) -> int:
    return sum([totals[stop] - totals[start] for start, stop in context])


class _Ledger:
    """Adds up, per message, how many decisions read it and what they paid for it."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = sizes
        self.ends = [0, *accumulate(sizes)]
        self._reads, self._unpriced = [0] * len(self.ends), [0] * len(self.ends)
        self._rate, self._partly = [0.0] * (len(self.ends) + 1), [0.0] * len(self.ends)

    def read(self, context: tuple[Span, ...], bands: list[tuple[int, float]] | None) -> None:
        for start, stop in context:
            self._reads[start] += 1
            self._reads[stop] -= 1
            self._unpriced[start] += bands is None
            self._unpriced[stop] -= bands is None
        # The history is the end of the input, so prices are laid over it from the back.
        remaining = list(bands or ())
        for start, stop in reversed(context):
            low, high = self.ends[start], self.ends[stop]
            while remaining and low < high:
                tokens, rate = remaining.pop()
                taken = min(tokens, high - low)
                self._charge(high - taken, high, rate)
                high -= taken
                if taken < tokens:
                    remaining.append((tokens - taken, rate))

    def _charge(self, low: int, high: int, rate: float) -> None:
        first, last = bisect_right(self.ends, low) - 1, bisect_right(self.ends, high) - 1
        self._rate[first] += rate
        self._rate[last] -= rate
        self._partly[first] -= (low - self.ends[first]) * rate
        self._partly[last] += (high - self.ends[last]) * rate

    def totals(self) -> list[tuple[int, float | None]]:
        columns = zip(
            self.sizes,
            accumulate(self._reads),
            accumulate(self._unpriced),
            accumulate(self._rate),
            self._partly,
            strict=False,
        )
        return [(reads, None if unpriced else size * rate + partly) for size, reads, unpriced, rate, partly in columns]


def estimator_for(run: Run) -> Estimator:
    """The one for the model that made most of the run's calls."""
    used = Counter([(decision.api, run.model(decision)) for decision in run.transcript.decisions])
    return estimator(*used.most_common(1)[0][0]) if used else estimator("openai-chat", None)


def costs(run: Run, own_prices: Mapping[str, Rates]) -> Costs:
    counter = estimator_for(run)
    ledger = _Ledger([counter.message(message) for message in run.messages])
    system_ends, result_ends = (
        [
            0,
            *accumulate([size * (m.role == role) for m, size in zip(run.messages, ledger.sizes, strict=True)]),
        ]
        for role in ("system", "tool")
    )
    setups: dict[Setup, tuple[int, int]] = {}
    decisions = []
    for decision in run.transcript.decisions:
        if (setup := run.setup(decision)) not in setups:
            setups[setup] = (counter.text(setup.system or ""), counter.tools(setup.tools))
        prompt, tools = setups[setup]
        history = _within(ledger.ends, decision.context)
        system, results = _within(system_ends, decision.context), _within(result_ends, decision.context)
        estimate, output = prompt + tools + history, _within(ledger.ends, [decision.reply])
        usage = _usage(decision, estimate, output)
        rates = prices.rates(run.model(decision), usage.input or 0, decision.started_at, own_prices)
        if decision.error is None:
            ledger.read(decision.context, rates.input_bands(usage) if rates else None)
        unlogged = max(0, (usage.input or 0) - estimate) if run.gaps(decision) else 0
        cost = rates.cost(usage) if rates and decision.error is None else None
        conversation = history - system - results
        decisions.append(DecisionCost(prompt + system, tools, conversation, results, unlogged, estimate, output, cost))

    paid = [cost.cost_usd for d, cost in zip(run.transcript.decisions, decisions, strict=True) if d.error is None]
    total = None if None in paid or not paid else sum(filter(None, paid), 0.0)
    totals, result_costs = ledger.totals(), []
    for answer in run.answers:
        tokens, (rereads, dollars) = counter.text(answer.result.text), totals[answer.message]
        if dollars is not None and (rereads or total is not None):
            dollars = round(dollars * tokens / ledger.sizes[answer.message], 10)
        else:
            dollars = None
        number = answer.action.decision.number if answer.action and answer.action.decision else None
        result_costs.append(ResultCost(answer.tool, number, answer.message, answer.part, tokens, rereads, dollars))
    return Costs(tuple(ledger.sizes), tuple(decisions), tuple(result_costs), total)


def _usage(decision: Decision, estimate: int, output: int) -> Usage:
    """What to price: reported usage where there is any, otherwise the estimate."""
    return decision.usage if decision.usage and decision.usage.input is not None else Usage(estimate, output)
