"""Every paid call of an experiment: priced, admitted under the cap, and retried where that is free."""

import random
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from importers import wire
from importers.builder import Builder
from importers.values import as_count, as_name
from importers.wire.common import Reply
from importers.wire.detect import api_of_request
from storage.model import Api, JsonObject, Message, Usage
from studio.analysis.costs import prices
from studio.analysis.costs.estimates import estimator
from studio.analysis.costs.prices import Rates
from studio.analysis.run import Run
from studio.jobs.budget import Budget, Spend
from studio.providers import models
from studio.providers.clients import send
from studio.providers.endpoints import Endpoint
from studio.providers.errors import ProviderError
from studio.providers.registry import limit_key

_ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.5
_INPUT_MARGIN = 1.5  # for the estimate's error, and the surcharge on writing to a cache
_DEARER_TERMS = (("service_tier", "priority"), ("speed", "fast"))
CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete")


def unsent(request: JsonObject, api: Api | None = None) -> Run:
    """A bare request as a run with one unanswered call, so that it is edited and translated like any decision."""
    api = api or api_of_request(request) or "openai-chat"
    builder, (settings, history) = Builder(), wire.split_request(api, request)
    for raw in history:
        builder.main.add(api, raw)
    builder.main.decide(api, settings, None)
    return Run(builder.finish("request"))


def input_tokens(api: Api, request: JsonObject) -> int:
    """An estimate."""
    counter, dialect = estimator(api, as_name(request.get("model"))), wire.WIRES[api]
    history = sum(counter.message(wire.decode(api, raw)) for raw in wire.split_request(api, request)[1])
    fixed = counter.text(dialect.system(request) or "") + counter.tools(dialect.tools(request))
    return counter.per_request + history + fixed + counter.settings(request)


def spend(request: JsonObject, usage: Usage, own_prices: Mapping[str, Rates]) -> Spend:
    terms = tuple(term for term in _DEARER_TERMS if request.get(term[0]) == term[1])
    rates = prices.rates(as_name(request.get("model")), usage.input or 0, None, own_prices, terms)
    return Spend(usd=rates.cost(usage)) if rates else Spend(tokens=(usage.input or 0) + (usage.output or 0))


def own_limit(api: Api, request: JsonObject) -> int | None:
    return as_count(request.get(limit_key(api, request))) or None


def longest_reply(api: Api, request: JsonObject) -> int:
    """Its own output limit, or else the most that its model writes."""
    return own_limit(api, request) or models.longest_reply(request["model"])


def limit_for(api: Api, request: JsonObject, limit: int | None) -> JsonObject:
    """The field to add, if the request has no limit and its model could pass this one."""
    needed = limit and not own_limit(api, request) and limit < longest_reply(api, request)
    return {limit_key(api, request): limit} if needed else {}


def worst_case(request: JsonObject, size: int, reply: int, own_prices: Mapping[str, Rates]) -> Spend:
    return spend(request, Usage(round(size * _INPUT_MARGIN), reply), own_prices)


def reply_in(api: Api, entry: JsonObject) -> Reply:
    reply = wire.WIRES[api].reply(entry["response"])
    assert reply  # `send` returns no other response
    return reply


def messages_in(api: Api, entry: JsonObject) -> list[Message]:
    return [wire.decode(api, raw) for raw in reply_in(api, entry).messages]


class Caller:
    def __init__(self, budget: Budget, own_prices: Mapping[str, Rates]) -> None:
        self._budget, self._prices = budget, own_prices

    def call(self, endpoint: Endpoint, request: JsonObject, on_loss: Callable[[JsonObject], None]) -> JsonObject:
        """Sends `request` as it is, and returns its journal entry. `on_loss` gets any bill that bought no answer."""
        assert endpoint.api
        api, size, failures = endpoint.api, input_tokens(endpoint.api, request), 0
        most = worst_case(request, size, longest_reply(api, request), self._prices)
        while True:
            with self._budget.call(most) as pay:
                started = time.time()
                try:
                    entry = {"at": started, "response": send(endpoint, request), "seconds": time.time() - started}
                except ProviderError as error:
                    failures += 1
                    if error.usage and (error.usage.input or error.usage.output):
                        on_loss(self._billed(request, error.usage, Usage(size, 0), pay))
                    elif error.maybe_billed:
                        pay(most)
                        on_loss({"usd": most.usd, "unpriced": most.tokens, "at_most": True})
                    if error.maybe_billed or not error.retryable or failures == _ATTEMPTS:
                        raise
                    pause = error.retry_after or FIRST_PAUSE_SECONDS * failures * random.uniform(1, 1.5)
                else:
                    written = sum(map(estimator(api, as_name(request.get("model"))).message, messages_in(api, entry)))
                    reported = reply_in(api, entry).usage or Usage()
                    return entry | self._billed(request, reported, Usage(size, written), pay)
            self._budget.pause(pause)

    def _billed(self, request: JsonObject, reported: Usage, guess: Usage, pay: Callable[[Spend], None]) -> JsonObject:
        """Servers that count nothing report zeros, and those are filled from `guess` too."""
        counted = reported.output is not None and bool(reported.input or reported.output)
        usage = replace(
            reported, input=reported.input or guess.input, output=reported.output if counted else guess.output
        )
        pay(cost := spend(request, usage, self._prices))
        used = {"input": usage.input, "output": usage.output, "estimated": usage != reported}
        return used | {"usd": cost.usd, "unpriced": cost.tokens}
