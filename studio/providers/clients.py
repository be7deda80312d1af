"""Sends one request through the provider's SDK. Nothing is retried here, so nothing is paid for twice unseen."""

import json
import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import httpx2

from importers import wire
from importers.values import as_dict, parsed
from importers.wire import streams
from storage.model import Api, JsonObject, StudioError
from studio.providers.endpoints import DUMMY_KEY, Endpoint, is_loopback
from studio.providers.errors import ProviderError, error_in, refusal, requested_wait
from studio.providers.local_model import server as local_server
from studio.providers.registry import provider_for
from studio.text import figures

_CONNECT_SECONDS = 10.0
_MAX_REPLY_BYTES = 64 * 2**20
# The reasons for which a provider, and not the model, ends a reply.
_WITHHELD = re.compile(
    r"error|fail|filter|refusal|safety|guardrail|malformed|insufficient|abort|cancel|pause|progress|queued"
)
_building = threading.Lock()


def send(endpoint: Endpoint, request: JsonObject, headers: Mapping[str, str]) -> JsonObject:
    """The response body, which holds a reply. Safe to call from many threads. The arguments are a plan's."""
    try:
        key = endpoint.key()
        if endpoint.is_local_model:
            local = local_server.running()
            endpoint, key = replace(endpoint, base_url=local.url), local.key
    except StudioError as error:
        raise ProviderError(str(error), 401) from None
    return response_in(_post(endpoint, key, request, headers), endpoint, key, request)


def response_in(answer: httpx2.Response, endpoint: Endpoint, key: str, request: JsonObject) -> JsonObject:
    """Raises `ProviderError` unless the answer holds a reply."""
    assert endpoint.api
    status, body, broken = answer.status_code, answer.text, None
    if request.get("stream") and status == 200:
        assembled, broken = streams.assemble(body)
        body = assembled if isinstance(assembled, str) else json.dumps(assembled)
    response = as_dict(parsed(body))
    if key != DUMMY_KEY:
        body = body.replace(key, "[key]")
    if 300 <= status < 400:
        raise ProviderError(
            f"{endpoint.host} redirects elsewhere (HTTP {status}), and a transcript only goes to the address "
            "that you chose. Set the base URL to the final address.",
            status,
        )
    if status >= 400:
        raise refusal(status, body, endpoint.host, endpoint.key_variable, requested_wait(answer.headers))
    cut_off = broken and not error_in(response)
    if failure := unanswered(endpoint, None) if cut_off else _failure_within(endpoint, status, response, body):
        failure.usage = wire.WIRES[endpoint.api].usage(response.get("usage"))
        failure.maybe_billed |= failure.usage is not None
        raise failure
    return response


def _failure_within(endpoint: Endpoint, status: int, response: JsonObject, body: str) -> ProviderError | None:
    assert endpoint.api
    reply = wire.WIRES[endpoint.api].reply(response)
    if error_in(response):
        error = refusal(status, body, endpoint.host, endpoint.key_variable)
        error.maybe_billed |= reply is not None or bool(response.get("output"))
        return error
    if not reply or not (reply.stop_reason or any(wire.decode(endpoint.api, raw).parts for raw in reply.messages)):
        what = "answered with something that is not a model's reply. Check the base URL and the API"
        return ProviderError(f"{endpoint.destination} {what}.", status, maybe_billed=True)
    if _WITHHELD.search(reason := (reply.stop_reason or "").lower()):
        what = f"ended the reply itself ({reason[:60]}), so it is not the model's choice. Try again"
        return ProviderError(f"{endpoint.host} {what}.", status, maybe_billed=True)
    return None


def _post(endpoint: Endpoint, key: str, request: JsonObject, headers: Mapping[str, str]) -> httpx2.Response:
    own_headers = tuple({**headers, **endpoint.key_headers(key), "content-type": "application/json"}.items())
    with _building:
        client = _client(endpoint.provider.api, endpoint.root, key, own_headers, endpoint.hosted, endpoint.timeout)
    try:
        # The typed methods would reorder the body's keys and reject those that they do not know.
        response: httpx2.Response = client.post(
            endpoint.path,
            cast_to=httpx2.Response,
            content=json.dumps(request, separators=(",", ":")).encode(),
            options={"params": endpoint.query},
        )
    except Exception as error:  # each SDK has error classes of its own, around those of httpx
        if isinstance(refused := getattr(error, "response", None), httpx2.Response):
            return refused
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__
        if not isinstance(cause, httpx2.HTTPError):
            raise
        raise unanswered(endpoint, cause) from None
    return response


def unanswered(endpoint: Endpoint, cause: BaseException | None) -> ProviderError:
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return ProviderError(
            f"Cannot connect to {endpoint.root} ({cause}). Check the address, and that the server is running.",
            retryable=True,
        )
    if isinstance(cause, httpx2.TimeoutException):
        what = (
            f"gave no reply within {figures.seconds(endpoint.timeout)}. Try again, or raise the endpoint's time limit"
        )
    else:
        what = "broke off before its reply was complete. Try again"
    return ProviderError(f"{endpoint.host} {what}; the call may have been billed.", retryable=True, maybe_billed=True)


class Bounded(httpx2.SyncByteStream):
    """The library's time limit is for each read, so a reply that drips would never end."""

    def __init__(self, stream: Any, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("too slow")
            if size > _MAX_REPLY_BYTES:
                raise httpx2.ReadError("too large")
            yield chunk

    def close(self) -> None:
        self._stream.close()


@lru_cache(maxsize=16)
def _client(api: Api, root: str, key: str, headers: tuple[tuple[str, str], ...], hosted: bool, timeout: float) -> Any:
    def before(request: httpx2.Request) -> None:
        # The SDKs add headers from the environment, even over an explicit key. Those are for the provider alone.
        if not hosted:
            version = request.headers.get("anthropic-version")
            request.headers = httpx2.Headers(
                {"host": request.url.netloc.decode(), "content-length": str(len(request.content))}
                | {"accept": "application/json", "user-agent": "agent-replay-studio"}
                | ({"anthropic-version": version} if version else {})
            )
        request.headers.update(headers)
        request.extensions["deadline"] = time.monotonic() + timeout

    def after(response: httpx2.Response) -> None:
        response.stream = Bounded(response.stream, response.request.extensions["deadline"])

    http = httpx2.Client(
        follow_redirects=False,
        trust_env=not is_loopback(httpx2.URL(root).host),  # a proxy has no business with this machine's traffic
        event_hooks={"request": [before], "response": [after]},
    )
    limit = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
    return provider_for(api).client(api_key=key, base_url=root, timeout=limit, max_retries=0, http_client=http)
