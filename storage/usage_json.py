"""The stored form of a `Usage`: its counts, and then whatever its billing has that is not plain."""

from dataclasses import fields, replace
from operator import attrgetter

from storage.model import PLAIN, Billing, Json, JsonObject, SideCall, Usage

_COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")
_counts_of = attrgetter(*_COUNTS)
_TERMS = [field.name for field in fields(Billing)]


def to_list(usage: Usage) -> list[Json]:
    counts: list[Json] = list(_counts_of(usage))
    return counts if usage.billing is PLAIN or usage.billing == PLAIN else [*counts, _terms(usage.billing)]


def from_list(values: list[Json]) -> Usage:
    arguments = [*values[:-1], _billing(values[-1])] if len(values) > len(_COUNTS) else values
    return Usage(*arguments)


def _terms(billing: Billing) -> JsonObject:
    terms = {name: value for name in _TERMS if (value := getattr(billing, name)) != getattr(PLAIN, name)}
    if billing.side_calls:
        terms["side_calls"] = [(side.kind, side.model, to_list(side.usage)) for side in billing.side_calls]
    return terms


def _billing(terms: JsonObject) -> Billing:
    sides = tuple(SideCall(kind, model, from_list(usage)) for kind, model, usage in terms.get("side_calls", ()))
    pairs: JsonObject = {name: tuple(map(tuple, terms.get(name, ()))) for name in ("tool_uses", "media_tokens")}
    return replace(Billing(**terms | pairs), side_calls=sides)
