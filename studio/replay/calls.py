"""Every paid call of an experiment: priced, admitted under the cap, and retried where that is free."""

import random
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
from studio.replay.budget import Budget, Quote, Spend
from studio.replay.clients import ProviderError, send
from studio.replay.endpoints import Endpoint
from studio.replay.translate.settings import OUTPUT_LIMITS

_ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.5
_INPUT_MARGIN = 1.5  # for the estimate's error, and the surcharge on writing to a cache
_OUTPUT_ALONE, _OUTPUT_IN_COMPANY = 1024, 16_384  # assumed where the request sets no limit


def unsent(request: JsonObject) -> Run:
    """A bare request as a run with one unanswered call, so that it is edited and translated like any decision."""
    api = api_of_request(request) or "openai-chat"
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
    rates = prices.rates(as_name(request.get("model")), usage.input or 0, None, own_prices)
    return Spend(usd=rates.cost(usage)) if rates else Spend(tokens=(usage.input or 0) + (usage.output or 0))


def reply_in(api: Api, entry: JsonObject) -> Reply:
    reply = wire.WIRES[api].reply(entry["response"])
    assert reply  # `send` returns no other response
    return reply


class Caller:
    def __init__(self, budget: Budget, own_prices: Mapping[str, Rates], stop: threading.Event) -> None:
        self._budget, self._prices, self._stop = budget, own_prices, stop

    def call(self, endpoint: Endpoint, request: JsonObject, on_loss: Callable[[JsonObject], None]) -> JsonObject:
        """A journal entry with the response and its cost. `on_loss` gets one for a failure that may be billed."""
        assert endpoint.api
        size = input_tokens(endpoint.api, request)
        limit = next(filter(None, (as_count(request.get(key)) for key in OUTPUT_LIMITS)), None)
        most = [Usage(round(size * _INPUT_MARGIN), limit or output) for output in (_OUTPUT_ALONE, _OUTPUT_IN_COMPANY)]
        quote, attempt = Quote(*(spend(request, usage, self._prices) for usage in most)), 0
        while True:
            attempt += 1
            with self._budget.call(quote) as pay:
                entry: JsonObject = {"at": time.time()}
                try:
                    entry |= {"response": send(endpoint, request), "seconds": time.time() - entry["at"]}
                except ProviderError as error:
                    if error.maybe_billed:
                        on_loss(self._billed(request, Usage(size, 0), pay))
                    if error.maybe_billed or not error.retryable or attempt == _ATTEMPTS:
                        raise
                    pause = error.retry_after or FIRST_PAUSE_SECONDS * attempt * random.uniform(1, 1.5)
                else:
                    usage, estimated = _usage(endpoint.api, request, reply_in(endpoint.api, entry), size)
                    used = {"input": usage.input, "output": usage.output or 0, "estimated": estimated}
                    return entry | used | self._billed(request, usage, pay)
            self._stop.wait(pause)

    def _billed(self, request: JsonObject, usage: Usage, pay: Callable[[Spend], None]) -> JsonObject:
        pay(cost := spend(request, usage, self._prices))
        return {"usd": cost.usd, "unpriced": cost.tokens}


def _usage(api: Api, request: JsonObject, reply: Reply, size: int) -> tuple[Usage, bool]:
    if reply.usage and reply.usage.input:
        return reply.usage, False
    counter = estimator(api, as_name(request.get("model")))
    return Usage(size, sum(counter.message(wire.decode(api, raw)) for raw in reply.messages)), True
