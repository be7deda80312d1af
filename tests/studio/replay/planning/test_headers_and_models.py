"""A replay carries the headers that its body needs, no client option, and only settings that its model takes."""

import json
from dataclasses import replace

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsBase as BetaParams
from anthropic.types.message_create_params import MessageCreateParamsBase as Params

from importers.credentials import MASK
from storage.model import ToolResult
from studio.analysis.run import Run
from studio.replay.planning.plan import continued
from tests.provider_contract import BETA_FIELDS, problems
from tests.studio.replay.logs import (
    APIS,
    QUESTION,
    answering,
    calling,
    chat_call,
    conversation,
    differences,
    exchange,
    planned,
    run_of,
    said,
)

CONTEXT_BETA = "context-management-2025-06-27"
CLEARING = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
PRIVATE = {"Authorization": "Bearer dummy-private", "Cookie": "dummy-private", "Session-Id": "dummy-private"}


def over_http(log, headers):
    """As a HAR file."""
    path = "responses" if "input" in log["request"] else "messages"
    request = {
        "method": "POST",
        "url": f"https://example.com/v1/{path}",
        "headers": [{"name": name, "value": value} for name, value in headers.items()],
        "postData": {"text": json.dumps(log["request"])},
    }
    response = {"status": 200, "content": {"text": json.dumps(log["response"])}}
    return {"log": {"version": "1.2", "entries": [{"request": request, "response": response}]}}


def coding_agent():
    """A synthetic call with the settings and betas that Claude Code sends."""
    settings = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}, "context_management": CLEARING}
    log = exchange("anthropic", max_tokens=128_000, stream=True, **settings)
    log["request"]["messages"].append({"role": "system", "content": "Be brief.", "output_config": {"effort": "low"}})
    betas = f"oauth-2025-04-20,{CONTEXT_BETA},per-turn-control-2026-07-01,effort-2025-11-24"
    return log, over_http(log, PRIVATE | {"Anthropic-Beta": betas, "anthropic-version": "2023-06-01"})


def test_the_server_asks_for_a_beta_only_for_the_fields_that_the_sdk_has_in_its_beta_types():
    assert BETA_FIELDS.keys() <= BetaParams.__annotations__.keys() - Params.__annotations__.keys()
    assert problems("anthropic", exchange("anthropic", context_management={"edits": []})["request"])


def test_a_recorded_call_is_sent_as_it_was_with_only_the_headers_that_give_it_meaning(load):
    log, recording = coding_agent()
    [opened] = load(recording)
    result = planned(opened.run)
    assert (json.dumps(result.control), result.changes) == (json.dumps(log["request"]), [])
    betas = f"{CONTEXT_BETA},per-turn-control-2026-07-01,effort-2025-11-24"
    assert (
        result.headers
        == opened.run.decisions[0].headers
        == {"anthropic-beta": betas, "anthropic-version": "2023-06-01"}
    )
    assert planned(opened.run, api="openai-chat").headers == {}

    lite = {"x-openai-internal-codex-responses-lite": "true"}
    assert planned(over_http(exchange("openai-responses"), PRIVATE | lite)).headers == lite


def test_a_stored_header_is_not_trusted():
    transcript = run_of(exchange("anthropic")).transcript
    claimed = {"host": "example.com", "authorization": "x", "anthropic-beta": "a-1,b\r\nx-team: 1"}
    run = Run(replace(transcript, decisions=(replace(transcript.decisions[0], headers=claimed),)))
    assert planned(run).headers == {"anthropic-beta": "a-1"}


def test_a_beta_that_the_log_lacks_is_added_for_both_arms_and_listed():
    result = planned(coding_agent()[0])
    assert result.headers == {"anthropic-beta": f"{CONTEXT_BETA},mid-conversation-output-config-2026-07-01"}
    assert f"Added the beta {CONTEXT_BETA}" in said(result)
    edited = planned(exchange("anthropic"), {"settings": {"context_management": CLEARING}})
    assert edited.headers == {"anthropic-beta": CONTEXT_BETA}


def test_a_temperature_stays_where_the_log_names_the_version_that_took_it():
    log = exchange("anthropic", model="claude-sonnet-4-5", temperature=0)
    assert planned(over_http(log, {"anthropic-version": "2023-06-01"})).control == log["request"]


@pytest.mark.parametrize("api", APIS)
def test_client_options_never_reach_the_body(api):
    options = {"timeout": 30, "extra_headers": PRIVATE, "extra_query": {"a": 1}, "top_p": "NOT_GIVEN"}
    log = exchange(api, extra_body={"service_tier": "auto"}, **options)
    result = planned(log)
    assert (result.control, result.headers) == (exchange(api, service_tier="auto")["request"], {})
    assert "timeout, extra_headers, extra_query, top_p" in said(result) and "masked" not in said(result)
    assert all(planned(log, api=other).headers == {} for other in APIS)


@pytest.mark.parametrize(
    "fields",
    [
        {"betas": ["a-1", "b-2"]},
        {"betas": ["a-1"], "extra_headers": PRIVATE | {"Anthropic-Beta": "b-2, a-1"}},
        {"anthropic_version": "bedrock-2023-05-31", "anthropic_beta": ["a-1", "b-2"]},
    ],
)
def test_betas_that_were_logged_beside_the_body_become_the_header(load, fields):
    [opened] = load(exchange("anthropic", **fields))
    result = planned(opened.run)
    assert (result.control, result.headers) == (exchange("anthropic")["request"], {"anthropic-beta": "a-1,b-2"})
    assert "dummy-private" not in repr(opened.run.transcript)


def test_betas_that_a_tracer_keeps_among_the_settings_become_the_header():
    log = exchange("anthropic")
    observation = {"type": "GENERATION", "id": "o", "traceId": "t", "model": log["request"]["model"]}
    observation |= {
        "modelParameters": {"betas": ["a-1"]},
        "input": log["request"]["messages"],
        "output": log["response"],
    }
    assert planned(observation).headers == {"anthropic-beta": "a-1"}


def test_options_that_were_stored_without_headers_replay_too():
    log = exchange("anthropic", betas=["a-1"], extra_headers={"anthropic-beta": MASK}, context_management=CLEARING)
    transcript = run_of(log).transcript
    run = Run(replace(transcript, decisions=(replace(transcript.decisions[0], headers={}),)))
    assert planned(run).headers == {"anthropic-beta": f"a-1,{CONTEXT_BETA}"}


@pytest.mark.parametrize(
    ("model", "limit", "thinking", "effort", "last_role"),
    [
        ("claude-haiku-4-5", 64_000, None, None, "user"),
        ("claude-opus-4-5", 64_000, None, "high", "user"),
        ("claude-sonnet-4-6", 128_000, "adaptive", "high", "user"),
        ("claude-opus-4-8", 128_000, "adaptive", "xhigh", "system"),
    ],
)
def test_another_claude_gets_only_what_it_takes(model, limit, thinking, effort, last_role):
    recording = coding_agent()[1]
    control = planned(recording, model=model).control
    assert (control["max_tokens"], control["messages"][-1]["role"]) == (limit, last_role)
    assert (control.get("thinking", {}).get("type"), control.get("output_config", {}).get("effort")) == (
        thinking,
        effort,
    )
    assert ("context_management" in control) == bool(thinking)
    both = planned(recording, {"model": model})
    assert differences(both.control, both.edited) == [("model",)]


def test_a_thinking_budget_follows_a_lowered_limit():
    log = exchange("anthropic", model="claude-sonnet-4-6", max_tokens=128_000)
    log["request"]["thinking"] = {"type": "enabled", "budget_tokens": 100_000}
    assert planned(log, model="claude-haiku-4-5").control["thinking"]["budget_tokens"] == 63_999


def test_a_model_that_does_not_reason_gets_none_of_the_options_of_one_that_does():
    options = {"include": ["reasoning.encrypted_content"], "text": {"verbosity": "low"}, "reasoning": {"effort": "low"}}
    control = planned(exchange("openai-responses", max_output_tokens=100_000, **options), model="gpt-4o").control
    assert (control["include"], control["max_output_tokens"]) == ([], 16_384)
    assert not control.keys() & {"text", "reasoning"}


def test_the_defaults_that_langfuse_fills_in_are_not_taken_as_recorded():
    logged = {"temperature": 0.2, "max_tokens": "Infinity", "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    observation = {"type": "GENERATION", "id": "o", "traceId": "t", "model": "gpt-4.1", "modelParameters": logged}
    observation |= {
        "input": [{"role": "user", "content": QUESTION}],
        "output": {"role": "assistant", "content": "Paid."},
    }
    assert run_of(observation).decisions[0].request == {"temperature": 0.2, "messages": []}
    already_stored = exchange("openai-responses", temperature=1, top_p=1)
    assert planned(already_stored).control == exchange("openai-responses")["request"]


GEMINI = "gemini-3-flash-preview"


def signed(call, signature="c2ln"):
    return call | {"extra_content": {"google": {"thought_signature": signature}}}


def signatures(request):
    calls = [call for message in request["messages"] for call in message.get("tool_calls", [])]
    return [call.get("extra_content", {}).get("google", {}).get("thought_signature") for call in calls]


def gemini_logs():
    calls = [{"functionCall": {"name": "lookup"}, "thoughtSignature": "c2ln"}, {"functionCall": {"name": "lookup"}}]
    contents = [
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": calls},
        {"role": "user", "parts": [{"functionResponse": {"name": "lookup", "response": {}}}] * 2},
    ]
    request = {"model": GEMINI, "contents": contents, "tools": [{"functionDeclarations": [{"name": "lookup"}]}]}
    yield {"request": request, "response": {"candidates": [{"content": {"parts": [{"text": "Paid."}]}}]}}
    history = [calling(signed(chat_call("a")), chat_call("b")), answering("a"), answering("b")]
    yield (listed := conversation(*history, model=GEMINI))
    yield {"request": listed | {"messages": listed["messages"][:-1]}, "response": exchange("openai-chat")["response"]}


@pytest.mark.parametrize("log", list(gemini_logs()), ids=["native", "list", "compatible"])
def test_a_thought_signature_goes_back_to_its_own_model_and_to_no_other(log):
    result = planned(log, {"tools": {"lookup": {"name": "find"}}})
    assert signatures(result.control) == signatures(result.edited) == ["c2ln", None]
    assert signatures(planned(log, model="gemini-3.1-pro").control) == ["skip_thought_signature_validator", None]
    for api in APIS:
        other = planned(log, api=api)
        assert "c2ln" not in json.dumps(other.control) and "thought signatures" in said(other)

    after = continued(
        "openai-chat", result.control, [calling(signed(chat_call("c"), "bmV3"))], [ToolResult("c", "", "x")]
    )
    assert signatures(after) == ["c2ln", None, "bmV3"] and problems("openai-chat", after) == []


def test_a_thought_signature_on_text_is_listed_as_left_out():
    log = next(gemini_logs())
    assert "signatures of text" not in said(planned(log))
    log["request"]["contents"][1]["parts"].insert(0, {"text": "Looking.", "thought_signature": "dGV4dA=="})
    assert "signatures of text" in said(planned(log))


def test_a_call_through_langsmiths_anthropic_wrapper_replays_as_it_was_made():
    log = exchange("anthropic", system="Be brief.", thinking={"type": "adaptive"})
    inputs = {key: value for key, value in log["request"].items() if key != "system"}
    inputs["messages"] = [{"role": "system", "content": "Be brief."}, *inputs["messages"]]
    run = {"id": "r", "run_type": "llm", "extra": {"metadata": {"ls_provider": "anthropic"}}}
    result = planned(run | {"inputs": inputs, "outputs": log["response"]})
    assert (result.api, result.control) == ("anthropic", log["request"])


def test_an_item_that_a_tracer_logged_as_the_sdks_object_is_sent_as_the_sdk_sends_it():
    sent = {"type": "function_call", "call_id": "a", "name": "lookup", "arguments": "{}"}
    answer = {"type": "function_call_output", "call_id": "a", "output": "Paid."}
    log = exchange("openai-responses")
    log["request"]["input"] += [sent | {"async_": None, "caller": None}, answer]
    assert planned(log).control["input"][-2:] == [sent, answer]


def test_geminis_own_field_called_extra_body_stays_a_field():
    own = {"google": {"thinking_config": {"include_thoughts": True}}}
    for logged in (own, {"extra_body": own}):
        log = exchange("openai-chat", model="gemini-2.5-flash", extra_body=logged)
        assert planned(log).control["extra_body"] == own
        assert "extra_body" not in planned(log, model="gpt-4.1").control
