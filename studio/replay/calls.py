"""Every paid call of an experiment: priced, admitted under the cap, and retried where that is free."""

import random
import re
import threading
import time
from collections.abc import Callable, Mapping

from importers import wire
from importers.builder import Builder
from importers.values import as_count, as_name
from importers.wire.common import Reply
from importers.wire.detect import api_of_request
from storage.model import Api, JsonObject, Usage
from studio.analysis import prices
from studio.analysis.estimates import estimator
from studio.analysis.prices import Rates
from studio.analysis.run import Run
from studio.replay.budget import CONCURRENCY, Budget, Quote, Spend
from studio.replay.clients import ProviderError, send
from studio.replay.edits import Edits
from studio.replay.endpoints import Endpoint
from studio.replay.plan import Plan, plan
from studio.replay.translate.models import is_openai
from studio.replay.translate.settings import OUTPUT_LIMITS

_ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.5
_INPUT_MARGIN = 1.5  # for the estimate's error, and the surcharge on writing to a cache
_DEARER_TERMS = (("service_tier", "priority"), ("speed", "fast"))
CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
# A request with no output limit gets one of these where the cap has no room for its model's longest reply.
_LIMITS, _LIMIT_IN_COMPANY = (65_536, 32_768, 16_384, 8192, 4096, 2048, 1024), 16_384
_LONGEST_REPLIES = (
    (r"gpt-3\.5|gpt-4-(turbo|\d{4}-)|gpt-4o-2024-05", 4096),
    (r"gpt-4(-|$)", 8192),
    (r"gpt-4o", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"", 128_000),
)


def unsent(request: JsonObject) -> Run:
    """A bare request as a run with one unanswered call, so that it is edited and translated like any decision."""
    api = api_of_request(request) or "openai-chat"
    builder, (settings, history) = Builder(), wire.split_request(api, request)
    for raw in history:
        builder.main.add(api, raw)
    builder.main.decide(api, settings, None)
    return Run(builder.finish("request"))


def bare_plan(request: JsonObject, endpoint: Endpoint) -> Plan:
    """A request of the studio's own, fitted to the endpoint."""
    run = unsent(request)
    return plan(run, run.transcript.decisions[0], Edits(), endpoint)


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


def output_limit(request: JsonObject) -> int | None:
    return next(filter(None, (as_count(request.get(key)) for key in OUTPUT_LIMITS)), None)


def _limited(api: Api, model: str, limit: int | None) -> JsonObject:
    chat = "max_completion_tokens" if is_openai(model) else "max_tokens"
    return {"max_output_tokens" if api == "openai-responses" else chat: limit} if limit else {}


def reply_in(api: Api, entry: JsonObject) -> Reply:
    reply = wire.WIRES[api].reply(entry["response"])
    assert reply  # `send` returns no other response
    return reply


class Caller:
    def __init__(self, budget: Budget, own_prices: Mapping[str, Rates], stop: threading.Event) -> None:
        self._budget, self._prices, self._stop = budget, own_prices, stop

    def call(self, endpoint: Endpoint, request: JsonObject, on_loss: Callable[[JsonObject], None]) -> JsonObject:
        """A journal entry with the response and its cost. `on_loss` gets one for each bill that bought no answer."""
        assert endpoint.api
        api, size, failures, cut_at = endpoint.api, input_tokens(endpoint.api, request), 0, 0
        while True:
            with self._budget.call(*self._quotes(request, size, cut_at)) as (quote, pay):
                added = _limited(api, request["model"], quote.limit)
                entry: JsonObject = {"at": time.time(), "added": added}
                try:
                    entry |= {"response": send(endpoint, request | added), "seconds": time.time() - entry["at"]}
                except ProviderError as error:
                    failures += 1
                    if error.maybe_billed:
                        on_loss(self._billed(request, Usage(size, 0), pay))
                    if error.maybe_billed or not error.retryable or failures == _ATTEMPTS:
                        raise
                    pause = error.retry_after or FIRST_PAUSE_SECONDS * failures * random.uniform(1, 1.5)
                else:
                    usage, estimated = _usage(api, request, reply := reply_in(api, entry), size)
                    bill = self._billed(request, usage, pay)
                    if not (quote.limit and reply.stop_reason in CUT_OFF):
                        used = {"input": usage.input, "output": usage.output or 0, "estimated": estimated}
                        return entry | used | bill
                    # The cap cut it short, so it is not the model's answer. It goes again if there is room for more.
                    on_loss(bill)
                    cut_at, pause = quote.limit, 0
            self._stop.wait(pause)

    def _quotes(self, request: JsonObject, size: int, cut_at: int) -> tuple[list[Quote], Quote]:
        """For a call that goes alone, longest reply first, and for one beside others."""
        own = output_limit(request)
        longest = own or next(most for name, most in _LONGEST_REPLIES if re.search(name, request["model"]))
        limits = [None, *(limit for limit in _LIMITS if not own and cut_at < limit < longest)]
        quotes = {
            limit: Quote(spend(request, Usage(round(size * _INPUT_MARGIN), limit or longest), self._prices), limit)
            for limit in limits
        }
        as_it_is = quotes[None]
        roomy = as_it_is.most.scaled(CONCURRENCY).within(self._budget.cap)
        return list(quotes.values()), as_it_is if roomy else quotes.get(_LIMIT_IN_COMPANY, as_it_is)

    def _billed(self, request: JsonObject, usage: Usage, pay: Callable[[Spend], None]) -> JsonObject:
        pay(cost := spend(request, usage, self._prices))
        return {"usd": cost.usd, "unpriced": cost.tokens}


def _usage(api: Api, request: JsonObject, reply: Reply, size: int) -> tuple[Usage, bool]:
    if reply.usage and reply.usage.input:
        return reply.usage, False
    counter = estimator(api, as_name(request.get("model")))
    return Usage(size, sum(counter.message(wire.decode(api, raw)) for raw in reply.messages)), True
