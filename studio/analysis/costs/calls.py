"""The price of one model call. Imports, replays, reruns and questions all get theirs here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from storage.model import PLAIN, Billing, SideCall, Usage
from studio.analysis.costs import prices
from studio.analysis.costs.prices import Listing, Rates, Terms
from studio.text import figures

LOG_DISAGREES = "the log states another price"

_CACHE_UNLOGGED = "the price is the log's own, which implies cache use that its token counts leave out"
_FREE = Rates(0, 0, 0, 0, 0)
_AGREEMENT = 0.02
_US_ONLY = 1.1  # Anthropic's published surcharge, which the list does not have
# Kinds of token that may have a rate of their own, with the rate that they have otherwise.
_MEDIA = {"input_audio": "input", "cache_audio_read": "cache_read", "output_audio": "output", "output_image": "output"}
_FEES = {"web search": "web_searches_kcount", "file search": "storage_searches_kcount"}


@dataclass(slots=True)
class Price:
    usd: float
    rates: Rates | None  # of its own tokens. None where only the log knows the price
    notes: list[str] = field(default_factory=list)  # what made it other than its tokens at the standard rates
    doubts: list[str] = field(default_factory=list)  # what could not be priced, so that `usd` is an estimate


def price(model: str | None, usage: Usage, when: float | None, own: Mapping[str, Rates]) -> Price | None:
    """None if there is no price. `own` holds the user's prices.

    Those come first, then what the provider says that it charged, then the list, and then the agent's own figure.
    That figure beats the list where it shows a use of the cache that the log's counts leave out.
    """
    billing = usage.billing
    if billing.from_cache:
        return Price(0.0, _FREE, ["answered from a response cache, at no cost"])
    found = _by_rates(model, usage, when, own) if model else None
    if billing.charged_usd is not None and model not in own:
        return _stated(billing.charged_usd, found, "the price is what the provider says that it charged")
    if found is None and billing.logged_usd:
        return _stated(billing.logged_usd, None, "the price is the log's own, since the list has none")
    if found and model not in own and disagrees(billing.logged_usd, found.usd):
        if billing.logged_usd and found.rates and shows_unlogged_cache(usage, found.rates):
            return _stated(billing.logged_usd, found, _CACHE_UNLOGGED)
        found.doubts.append(LOG_DISAGREES)
    return found


def disagrees(logged_usd: float | None, usd: float) -> bool:
    """An agent may have known of a cache or a discount that its log leaves out, or have had wrong prices."""
    return bool(logged_usd and abs(logged_usd - usd) > _AGREEMENT * logged_usd + 1e-6)


def shows_unlogged_cache(usage: Usage, rates: Rates) -> bool:
    """Whether the log's price is what these tokens cost with cache reads, or writes, where it counts none."""
    tokens, logged = usage.input or 0, usage.billing.logged_usd
    if not logged or usage.cache_write or not disagrees(logged, rates.cost(usage)):
        return False
    least = rates.cost(replace(usage, cache_read=usage.cache_read or tokens))
    uncached = max(0, tokens - usage.cache_read)
    most = rates.cost(replace(usage, cache_write=uncached, cache_write_1h=uncached))
    return least * (1 - _AGREEMENT) <= logged <= most * (1 + _AGREEMENT)


def _stated(usd: float, worked_out: Price | None, note: str) -> Price:
    """The rates are scaled to it, so that the shares of the tool results add up."""
    rates = worked_out.rates.times(usd / worked_out.usd) if worked_out and worked_out.rates and worked_out.usd else None
    return Price(usd, rates if usd else _FREE, [note])


def _terms(model: str, billing: Billing) -> Terms:
    tier = [("processing" if billing.tier == "batch" else "service_tier", billing.tier)] if billing.tier else []
    is_fast = billing.fast or ("claude" in model and model.endswith("-fast"))  # as gateways sell fast mode
    return (*tier, ("speed", "fast")) if is_fast else tuple(tier)


def _named(term: tuple[str, str]) -> str:
    return "fast mode" if term[0] == "speed" else f"the {term[1]} tier"


def _by_rates(model: str, usage: Usage, when: float | None, own: Mapping[str, Rates]) -> Price | None:
    billing = usage.billing
    terms = _terms(model, billing)
    needs_list = model not in own or billing.tool_uses  # the user's prices have no fees
    listed = prices.listing(model, billing.longest_input or usage.input or 0, when, terms) if needs_list else None
    if model in own:
        found = Price(own[model].cost(usage), own[model])
        found.doubts += [f"your price is used as it is for {_named(term)}" for term in terms]
    elif listed:
        rates = listed.rates.times(_US_ONLY) if billing.us_only else listed.rates
        found = Price(rates.cost(usage), rates, ["inference in the US only, at 1.1 times the rates"] * billing.us_only)
        _check_listing(found, listed, usage, when, terms)
    else:
        return None
    if listed and "requests_kcount" in listed.prices and model not in own:
        found.usd += listed.prices["requests_kcount"] / 1e3
    if billing == PLAIN:
        return found
    _add_media(found, billing, listed if model not in own else None)
    _add_fees(found, billing, listed)
    if billing.output_unfinished:
        found.doubts.append("the output was counted before the reply had finished")
    for side in billing.side_calls:
        _add_side_call(found, side, side.model or model, when, own)
    return found


def _check_listing(found: Price, listed: Listing, usage: Usage, when: float | None, terms: Terms) -> None:
    for term in terms:
        if term in listed.unlisted_terms:
            found.doubts.append(f"the list has no price for {_named(term)}, so the standard one is used")
        else:
            found.notes.append(f"priced for {_named(term)}")
    if usage.cache_read and "cache_read_mtok" not in listed.prices:
        found.doubts.append("the list has no price for cached input, so that of new input is used")
    if usage.cache_write_1h and "cache_write_1h_mtok" not in listed.prices:
        found.doubts.append(
            "the list has no price for a cache that is kept for an hour, so that of five minutes is used"
        )
    if listed.other_seller:
        found.doubts.append(f"the list has no price for this host, so that of {listed.other_seller} is used")
    if listed.by_time_of_day and when is None:
        found.doubts.append("the price depends on the time of day, which the log lacks")


def _add_media(found: Price, billing: Billing, listed: Listing | None) -> None:
    for kind, tokens in billing.media_tokens:
        if listed and kind in _MEDIA and (rate := listed.prices.get(f"{kind}_mtok")) is not None:
            found.usd += tokens * (rate - getattr(listed.rates, _MEDIA[kind])) / 1e6
            found.notes.append("audio and images are priced at their own rates")
        elif kind.startswith("output") or not listed:  # most models read audio at the price of text
            found.doubts.append("audio and images are priced as text")


def _add_fees(found: Price, billing: Billing, listed: Listing | None) -> None:
    for tool, uses in billing.tool_uses:
        if listed and (fee := listed.prices.get(_FEES.get(tool, ""))) is not None:
            found.usd += uses * fee / 1e3
            found.notes.append(f"includes the provider's fee for {tool}")
        else:
            found.doubts.append(f"the provider's fee for {tool} is not included")


def _add_side_call(found: Price, side: SideCall, model: str, when: float | None, own: Mapping[str, Rates]) -> None:
    if paid := _by_rates(model, side.usage, when, own):
        found.usd += paid.usd
        found.notes.append(f"includes {figures.dollars(paid.usd)} for {side.kind} by {model}")
        found.doubts += paid.doubts
    else:
        found.doubts.append(f"{side.kind} by {model} is not included, since that model has no price")
