"""Prices and context windows, from the genai-prices snapshot or the user's own figures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeAlias

from importers.values import as_text, dig
from importers.wire.common import with_cache
from storage.model import Decision, Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_DAY = 86_400
# A model on the user's own machine does not cost what its namesake does in the cloud. Ollama writes sizes as `:8b`.
_LOCAL = re.compile(r"(?i)^(?:ollama|hosted_vllm|vllm|lm_?studio|llamafile)\w*/|:(?:latest$|[\dx.]+[bm]\b)|\.gguf$")

Terms: TypeAlias = tuple[tuple[str, str], ...]  # what selects a price besides the model, such as a service tier
BATCH: Terms = (("processing", "batch"),)


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def input_bands(self, usage: Usage) -> list[tuple[int, float]]:
        """The input from its start, as (tokens, dollars each). What is cached is always a prefix."""
        if not (usage.cache_read or usage.cache_write or usage.cache_write_1h):
            return [(usage.input, self.input / 1e6)] if usage.input else []
        usage = with_cache(usage)
        fresh = (usage.input or 0) - usage.cache_read - usage.cache_write
        bands = [
            (usage.cache_read, self.cache_read),
            (usage.cache_write_1h, self.cache_write_1h),
            (usage.cache_write - usage.cache_write_1h, self.cache_write),
            (fresh, self.input),
        ]
        return [(tokens, rate / 1e6) for tokens, rate in bands if tokens]

    def cost(self, usage: Usage, bands: list[tuple[int, float]] | None = None) -> float:
        """`bands` are those of `usage`, for a caller that has them already."""
        dollars = (usage.output or 0) * self.output / 1e6
        for tokens, rate in bands or self.input_bands(usage):
            dollars += tokens * rate
        return dollars


@cache
def list_version() -> str:
    return version("genai-prices")


@lru_cache(maxsize=1024)
def _listed(model: str, day: int | None, terms: Terms = ()) -> "PriceCalculation | None":
    import genai_prices

    when = None if day is None else datetime.fromtimestamp((day + 0.5) * _DAY, UTC)
    # Gateways and Bedrock put the provider in front of the name.
    prefix, _, name = model.rpartition("/")
    attempts = [(model, None), (name, prefix.rpartition("/")[2] or None), (name, None), (name, "aws")]
    for reference, provider in attempts if len(model) < 300 and not _LOCAL.search(model) else ():
        try:
            return genai_prices.calc_price(
                genai_prices.Usage(),
                reference,
                provider_id=provider,
                genai_request_timestamp=when,
                price_context=dict(terms),
            )
        except LookupError:
            continue
    return None


@lru_cache(maxsize=1024)
def _tiers(model: str, day: int | None, terms: Terms) -> list[tuple[int, Rates]]:
    """Rates by the input size above which they apply, dearest first. A tier reprices the whole request."""
    listed = _listed(model, day, terms)
    if terms and listed and (standard := _listed(model, day)) and listed.model_price == standard.model_price:
        listed = _listed(model, None, terms)  # the snapshot dates batch and tier prices from when it checked them
    names = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    prices = [vars(listed.model_price).get(f"{name}_mtok") for name in names] if listed else [None]
    if prices[0] is None:
        return []
    tiers = []
    for start in sorted({-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}, reverse=True):
        rates: list[float] = []
        for price, unlisted in zip(prices, (0, 0, 0, 0, 3), strict=True):
            reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
            rate = reached[-1] if reached else getattr(price, "base", price)
            rates.append(rates[unlisted] if rate is None else float(rate))
        tiers.append((start, Rates(*rates)))
    return tiers


def rates(
    model: str | None, input_tokens: int, when: float | None, own: Mapping[str, Rates], terms: Terms = ()
) -> Rates | None:
    """None for a model with no known price. `own` holds the user's prices, which come first."""
    if not model or model in own:
        return own.get(model or "")
    tiers = _tiers(model, None if when is None else int(when // _DAY), terms)
    return next((found for start, found in tiers if input_tokens > start), None)


def terms_of(decision: Decision) -> Terms:
    """The response says which tier served the call; the request only asks for one."""
    if not (response := decision.response):
        return ()
    tier = as_text(dig(response, "service_tier") or dig(response, "usage", "service_tier"))
    if tier == "batch":
        return BATCH
    if dig(response, "usage", "speed") == "fast":
        return (("speed", "fast"),)
    return () if tier in ("", "auto", "default", "standard", "on_demand") else (("service_tier", tier),)


def context_window(model: str | None) -> int | None:
    listed = _listed(model, None) if model else None
    return listed.model.context_window if listed else None
