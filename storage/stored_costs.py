"""The stored form of a transcript's costs: lines of JSON, compressed together.

The first has the costs. A new price reads the next three: the models, the meter, and the results of each tool use.
Attaching reads the last: the counts, where they differ from the sizes in the costs.
"""

import json
from dataclasses import fields
from operator import attrgetter

from storage import usage_json
from storage.meter import Counts, Meter, MeteredCall
from storage.model import Costs, DecisionCost, Json, ResultCost, Usage, storable, to_json
from storage.packing import compress, decompress
from storage.profile import ToolProfile

_decision_values = attrgetter(*(field.name for field in fields(DecisionCost)))
_result_values = attrgetter(*(field.name for field in fields(ResultCost)))


def pack(costs: Costs, counts: Counts, meter: Meter, profile: ToolProfile) -> bytes:
    used = {(kind, version, storable(name)): use.results for (kind, version, name, _), use in profile.items()}
    carried = [results for _, results in sorted(used.items()) if results]
    own_counts = None if counts == _sizes(costs) else counts
    lines = [_costs_to_list(costs), sorted(meter.models), _meter_to_list(meter, costs), carried, own_counts]
    return compress("\n".join(map(to_json, lines)))


def _sizes(costs: Costs) -> Counts:
    return Counts(list(costs.messages), [result.tokens for result in costs.results])


def _costs_to_list(costs: Costs) -> list[Json]:
    decisions, results = map(_decision_values, costs.decisions), map(_result_values, costs.results)
    return [costs.messages, list(decisions), list(results), costs.total_usd, costs.is_estimate]


def _meter_to_list(meter: Meter, costs: Costs) -> list[Json]:
    """By column, which compresses better, and without usage that the costs already hold."""
    rows = []
    for call in meter.calls:
        usage = None if call.usage == _estimated(costs.decisions[call.position]) else usage_json.to_list(call.usage)
        flags = call.has_usage, call.is_reported, call.doubt
        rows.append((call.position, call.number, call.model, call.started_at, call.context, usage, *flags))
    return [list(zip(*rows, strict=True)), meter.totals and list(map(usage_json.to_list, meter.totals))]


def _estimated(cost: DecisionCost) -> Usage:
    return Usage(cost.estimate, cost.output)


class StoredCosts:
    """Each part is parsed when it is asked for."""

    def __init__(self, content: bytes) -> None:
        self._lines = decompress(content).split("\n")

    def costs(self) -> Costs:
        messages, decisions, results, *total = json.loads(self._lines[0])
        return Costs(
            tuple(messages),
            tuple([DecisionCost(*values) for values in decisions]),
            tuple([ResultCost(*values) for values in results]),
            *total,
        )

    def models(self) -> set[str]:
        return set(json.loads(self._lines[1]))

    def meter(self, costs: Costs) -> Meter:
        columns, totals = json.loads(self._lines[2])
        calls = []
        for position, number, model, started_at, context, counts, *flags in zip(*columns, strict=True):
            usage = usage_json.from_list(counts) if counts else _estimated(costs.decisions[position])
            calls.append(MeteredCall(position, number, model, started_at, context, usage, *flags))
        return Meter(calls, totals and (usage_json.from_list(totals[0]), usage_json.from_list(totals[1])))

    def carried(self) -> list[list[int]]:
        """The `Use.results` of each subject that has any, in order of kind, version and name."""
        results: list[list[int]] = json.loads(self._lines[3])
        return results

    def counts(self) -> Counts:
        own = json.loads(self._lines[4])
        return Counts(*own) if own else _sizes(self.costs())

    def packed_with(self, costs: Costs) -> bytes:
        return compress("\n".join([to_json(_costs_to_list(costs)), *self._lines[1:]]))
