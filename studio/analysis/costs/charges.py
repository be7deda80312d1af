"""Puts prices on a measured run: on each call, on the whole, and on each tool result that later calls read again.

Contexts are ranges, so running totals make this linear however often a message is read again.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from storage.meter import Meter, MeteredCall
from storage.model import Costs, DecisionCost, ResultCost, Span, summed
from studio.analysis.costs.calls import Price, disagrees, price, shows_unlogged_cache
from studio.analysis.costs.prices import Rates


class _Readings:
    """Adds up, per message, how many decisions read it and what they paid for it."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.ends = [0, *accumulate(sizes)]
        self._reads, self._unpriced = [0] * len(self.ends), [0] * len(self.ends)
        self._rate, self._partly = [0.0] * (len(self.ends) + 1), [0.0] * len(self.ends)

    def read(self, context: Sequence[Span], bands: list[tuple[int, float]] | None) -> None:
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


def priced(costs: Costs, meter: Meter, own_prices: Mapping[str, Rates]) -> Costs:
    """Reads only the sizes in `costs`, so they may have no prices yet, or earlier ones."""
    readings = _Readings(costs.messages)
    paid, total, is_estimate = _bill(meter, own_prices, readings)
    decisions = list(costs.decisions)
    for call, found in zip(meter.calls, paid, strict=True):
        if found and call.doubt:
            found.doubts.append(call.doubt)
            is_estimate = True
        decisions[call.position] = _decision_cost(decisions[call.position], call, found)
    read, results = readings.totals(), []
    for old in costs.results:
        rereads, dollars = read[old.message_index]
        if dollars is not None and (rereads or total is not None):
            dollars = round(dollars * old.tokens / (costs.messages[old.message_index] or 1), 10)
        else:
            dollars = None
        results.append(ResultCost(old.tool, old.decision, old.message_index, old.part, old.tokens, rereads, dollars))
    return Costs(costs.messages, tuple(decisions), tuple(results), total, is_estimate)


def _bill(
    meter: Meter, own_prices: Mapping[str, Rates], readings: _Readings
) -> tuple[list[Price | None], float | None, bool]:
    """What each call cost, the whole run, and whether that is an estimate. Charges the messages read."""
    calls, totals = meter.calls, meter.totals
    all_input = sum([call.usage.input or 0 for call in calls]) or 1
    paid, total = [], 0.0
    for call in calls:
        paid.append(found := price(call.model, call.usage, call.started_at, own_prices))
        bands = found.rates.input_bands(call.usage) if found and found.rates else None
        if found:
            total += found.usd
        if totals and found and (rates := found.rates):
            # The run's own total is the truth; its calls share what they do not report, by their size.
            (whole, itemised), weight = totals, (call.usage.input or 0) / all_input
            if not itemised.input and call.model not in own_prices and shows_unlogged_cache(whole, rates):
                rates = rates.times((whole.billing.logged_usd or 0) / rates.cost(whole))
            total += (rates.cost(whole) - rates.cost(itemised)) * weight
            if not call.has_usage:
                total -= found.usd
                rate = sum([tokens * rate for tokens, rate in rates.input_bands(whole)]) / (whole.input or 1)
                found.usd, bands = rates.cost(whole) * weight, [(round((whole.input or 0) * weight), rate)]
        readings.read(call.context, bands)
    is_priced = bool(paid) and all(paid)
    if not totals:
        pairs = zip(calls, paid, strict=True)
        is_estimate = any(found and (found.doubts or not call.is_reported) for call, found in pairs)
        return paid, total if is_priced else None, is_estimate
    whole, itemised = totals
    # A total does not say which model or tier served the calls that the log lacks. The agent that added it up knew.
    lacks_calls = all(call.has_usage for call in calls) and (itemised.input or 0) < (whole.input or 0)
    has_own_price = any(call.model in own_prices for call in calls)
    if whole.billing.logged_usd and (not is_priced or (lacks_calls and not has_own_price)):
        return paid, whole.billing.logged_usd, False
    known = [found for found in paid if found]
    is_unsure = len({found.rates for found in known}) > 1 and itemised != summed([whole])
    is_unsure |= not has_own_price and disagrees(whole.billing.logged_usd, total)
    is_estimate = is_unsure or any(found.doubts or (lacks_calls and not found.rates) for found in known)
    return paid, total if is_priced else None, is_estimate


def _decision_cost(old: DecisionCost, call: MeteredCall, paid: Price | None) -> DecisionCost:
    sizes = old.system, old.tools, old.conversation, old.results, old.unlogged, old.estimate, old.output
    if paid is None:
        return DecisionCost(*sizes, None)
    remarks = "; ".join(dict.fromkeys([*paid.notes, *paid.doubts])) if paid.notes or paid.doubts else ""
    return DecisionCost(*sizes, paid.usd, bool(paid.doubts) or not call.is_reported, remarks)
