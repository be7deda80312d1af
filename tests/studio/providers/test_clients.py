"""Sending through the real SDKs: exact bodies, keys that stay put, and errors that say what to do."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from importers import wire
from storage.model import StudioError
from studio.providers import clients, endpoints
from studio.providers.clients import ProviderError, send
from studio.providers.endpoints import Endpoint
from studio.providers.errors import refusal
from tests.provider_contract import problems
from tests.strict_server import Fault, Reply, StrictServer, call, streamed
from tests.studio.replay.logs import APIS, exchange, planned

each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def provider():
    with StrictServer() as server:
        yield server


def failure(server, api, **options):
    with pytest.raises(ProviderError) as raised:
        send(Endpoint(api, server.url(api), **options), exchange(api)["request"], {})
    return raised.value


@each_api
def test_the_body_arrives_as_given_from_many_threads(provider, api):
    provider.script, request = [call("lookup", query="é")], exchange(api)["request"]
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: send(Endpoint(api, provider.url(api)), request, {}), range(8)))
    assert {json.dumps(seen.body) for seen in provider.requests} == {json.dumps(request)}
    assert len({wire.WIRES[api].reply(response).id for response in responses}) == 8


@each_api
@pytest.mark.parametrize(("variable", "key"), [(None, "no-key"), ("LOCAL_KEY", "for-this-server")])
def test_nothing_meant_for_a_provider_reaches_another_endpoint(provider, monkeypatch, api, variable, key):
    for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        for vendor in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{vendor}_{name}", "dummy-private")
            monkeypatch.setenv(
                f"{vendor}_CUSTOM_HEADERS",
                "Authorization: dummy-private\nX-Team: dummy-private\nAnthropic-Beta: dummy-private",
            )
    monkeypatch.setenv("LOCAL_KEY", "for-this-server\n")
    clients._client.cache_clear()
    send(Endpoint(api, provider.url(api), variable), exchange(api)["request"], {})
    assert provider.requests[0].headers["authorization"] == f"Bearer {key}"
    assert "dummy-private" not in json.dumps(provider.requests[0].headers)


@each_api
def test_a_redirect_is_not_followed(provider, api):
    with StrictServer() as elsewhere:
        provider.script = [Fault(307, headers={"location": elsewhere.url(api) + Endpoint(api).path})]
        assert "redirects elsewhere" in str(failure(provider, api))
        assert elsewhere.requests == []


@each_api
@pytest.mark.parametrize(
    ("fault", "words", "retryable", "billed"),
    [
        (Fault(429, headers={"retry-after": "9999999"}), "rate limit", True, False),
        (Fault(429, {"error": {"code": "insufficient_quota"}}), "out of credit", False, False),
        (Fault(529), "overloaded", True, False),
        (Fault(504), "may have been billed", True, True),
        (Fault(200, {"error": {"code": 408, "message": "Upstream"}}), "may have been billed", True, True),
        (Fault(401), "None was sent", False, False),
        (Fault(200, b"<html>Sign in</html>"), "not a model's reply", False, True),
        (Fault(200, {}), "not a model's reply", False, True),
        (Fault(200, {"error": {"code": 429, "message": "Upstream"}}), "rate limit", True, False),
        (Fault(None), "broke off", True, True),
    ],
)
def test_a_failure_says_what_to_do_and_is_not_sent_again(provider, api, fault, words, retryable, billed):
    provider.script = [fault]
    error = failure(provider, api)
    assert words in str(error)
    assert (error.retryable, error.maybe_billed, len(provider.requests)) == (retryable, billed, 1)
    assert error.retry_after == (9999999 if fault.headers else None)


@each_api
def test_a_silent_or_absent_server_ends_the_wait(provider, api):
    provider.script = [Reply("Late.", delay=60)]
    assert "no reply within 0.2 seconds" in str(failure(provider, api, timeout=0.2))
    with StrictServer() as stopped:
        pass
    assert "that the server is running" in str(failure(stopped, api))


def test_a_key_that_the_provider_echoes_is_not_shown(provider, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "dummy-0123456789")
    provider.script = [Fault(401, {"error": {"message": "Bad key dummy-0123456789"}})]
    message = str(failure(provider, "openai-chat", api_key_env="LOCAL_KEY"))
    assert "Check LOCAL_KEY" in message and "0123456789" not in message


def test_an_unset_key_sends_nothing(provider):
    assert "Unset_Key is not set" in str(failure(provider, "anthropic", api_key_env="Unset_Key"))
    assert provider.requests == []


def test_a_temperature_goes_to_anthropic_under_the_version_that_takes_it(provider):
    result = planned(exchange("anthropic", model="claude-sonnet-4-5"), {"settings": {"temperature": 0}})
    send(Endpoint("anthropic", provider.url("anthropic")), result.edited, result.headers)
    assert provider.requests[0].headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "6500", "retry-after": "7"}, 6.5),
        ({"retry-after-ms": "soon", "retry-after": "7"}, 7),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
        ({"retry-after": "-1"}, None),
    ],
)
def test_the_error_has_the_wait_that_the_provider_asked_for(provider, headers, seconds):
    provider.script = [Fault(429, headers=headers)]
    assert failure(provider, "anthropic").retry_after == seconds


def test_a_long_reply_is_streamed_and_one_that_breaks_off_is_no_reply(provider):
    result = planned(exchange("anthropic", max_tokens=32_000))
    endpoint = Endpoint("anthropic", provider.url("anthropic"))
    provider.script = [Reply("Looking.", [("lookup", {"query": "é"})], usage=(70, 9))]
    response = send(endpoint, result.control, result.headers)
    assert [block.get("text") or block["input"] for block in response["content"]] == ["Looking.", {"query": "é"}]
    assert "stream" not in planned(exchange("anthropic", max_tokens=21_000)).control

    begun = streamed(response).split(b"event: message_delta")[0]
    overloaded = b'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n'
    for body, words in ((begun, "broke off"), (begun + overloaded, "Overloaded")):
        provider.script = [Fault(200, body, {"content-type": "text/event-stream"})]
        with pytest.raises(ProviderError, match=words) as raised:
            send(endpoint, result.control, result.headers)
        assert raised.value.maybe_billed


@pytest.mark.parametrize("path", ["", "/chat/completions"])
def test_an_azure_address_keeps_its_version_and_gets_the_key_in_its_own_header(provider, monkeypatch, path):
    monkeypatch.setenv("LOCAL_KEY", "dummy")
    root = f"{provider.url('anthropic')}/openai/deployments/shop"
    endpoint = Endpoint("openai-chat", f"{root}{path}?api-version=2025-04-01-preview", "LOCAL_KEY")
    assert endpoint.destination == f"{root}/chat/completions?api-version=2025-04-01-preview"
    send(endpoint, exchange("openai-chat")["request"], {})
    assert provider.requests[0].headers["api-key"] == "dummy"


@each_api
def test_an_address_works_however_it_was_pasted(api):
    whole = f"http://127.0.0.1:8080/v1{Endpoint(api).path.removeprefix('/v1')}"
    assert {Endpoint(api, url).destination for url in ("http://127.0.0.1:8080/v1/", whole)} == {whole}


@pytest.mark.parametrize(
    "fields",
    [
        {"base_url": "127.0.0.1:8080"},
        {"base_url": "http://127.0.0.1:port"},
        {"base_url": "http://me:dummy-secret@127.0.0.1"},
        {"base_url": "http://127.0.0.1/?key=dummy-secret"},
        {"base_url": "http://127.0.0.1/?api-version=2024-10-21&api-key=dummy-secret"},
        {"api_key_env": "sk-dummy-secret"},
        {"api_key_env": "gsk_dummySecret0123456789"},
        {"api": "gemini"},
    ],
)
def test_a_bad_endpoint_is_refused_without_repeating_a_secret(fields):
    with pytest.raises(StudioError) as raised:
        Endpoint(**fields)
    assert "dummy" not in str(raised.value)


def test_saved_endpoints_hold_no_key(library, db_path, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "dummy-0123456789")
    endpoints.save(library.db, "local", endpoint := Endpoint(None, "http://127.0.0.1:8080/v1", "LOCAL_KEY"))
    assert endpoints.saved(library.db) == {"local": endpoint}
    assert not any(b"0123456789" in path.read_bytes() for path in db_path.parent.glob("studio.db*"))
    endpoints.save(library.db, "local", None)
    assert endpoints.saved(library.db) == {}


def test_every_real_refusal_gets_its_own_advice(corpus):
    advice = []
    for line in (corpus / "http-pairs" / "errors-4xx.jsonl").read_text("utf-8").splitlines():
        pair = json.loads(line)
        advice.append(str(refusal(pair["status"], json.dumps(pair["response"]), "host", "KEY")))
        if "No tool output" in line or "required following item" in line:
            assert problems("openai-responses", pair["request"] | {"stream": False})
    expected = {
        "key was refused": [0, 1, 2, *range(4, 14), 23],
        "larger than the model": [14, 15, 16, *range(18, 23)],
        "rate limit": [17, 53],
        "no such model": [*range(24, 30), 31, 32, 34],
        "settings": [30, 50, 51],
        "each tool call": [33],
        "withheld": [35, 36],
        "cannot read a file": [3, *range(37, 48)],
        "no system prompt": [48, 49],
        "recorded reasoning": [52],
    }
    assert {words: [n for n, text in enumerate(advice) if words in text] for words in expected} == expected
