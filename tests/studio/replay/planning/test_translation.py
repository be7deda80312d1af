"""Any recording can be sent to any of the three APIs, with each loss listed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importers import reading, wire
from importers.files import from_paths
from storage.model import StudioError, ToolResult
from studio.analysis.run import Run
from studio.replay.planning.plan import translated
from tests.provider_contract import problems
from tests.studio.replay.logs import (
    APIS,
    QUESTION,
    RESULT,
    SCHEMA,
    SYSTEM,
    answering,
    calling,
    chat_call,
    chat_tools,
    conversation,
    differences,
    exchange,
    planned,
    run_of,
    said,
)

each_api = pytest.mark.parametrize("api", APIS)
PIXEL = "iVBORw0KGgo="

GEMINI = {
    "systemInstruction": {"parts": [{"text": SYSTEM}]},
    "contents": [
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "crm.lookup"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "crm.lookup", "response": json.loads(RESULT)}}]},
    ],
    "tools": [
        {
            "functionDeclarations": [
                {
                    "name": "crm.lookup",
                    "parameters": {"type": "OBJECT", "properties": {"type": {"type": "ARRAY", "nullable": True}}},
                }
            ]
        },
        {"googleSearch": {}},
    ],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    "generationConfig": {"maxOutputTokens": 300, "topK": 4},
}
BEDROCK = {
    "system": [{"text": SYSTEM}],
    "messages": [
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t:1", "name": "lookup", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t:1", "content": [{"json": json.loads(RESULT)}]}}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": SCHEMA}}}]},
    "inferenceConfig": {"maxTokens": 300},
}
OTHERS = {
    "gemini": {"request": GEMINI, "response": {"candidates": [{"content": {"parts": [{"text": "Paid."}]}}]}},
    "bedrock": {"request": BEDROCK, "response": {"output": {"message": {"role": "assistant", "content": []}}}},
}


def read_back(result):
    return [wire.decode(result.api, raw) for raw in wire.split_request(result.api, result.control)[1]]


def results_in(result):
    return [found for message in read_back(result) for found in message.results]


@each_api
@pytest.mark.parametrize("source", [*APIS, *OTHERS])
def test_what_the_model_saw_arrives_on_every_api(source, api):
    result = planned(OTHERS.get(source) or exchange(source), {"results": {}}, api)
    messages = read_back(result)
    assert list(filter(None, [wire.WIRES[api].system(result.control), *(m.text for m in messages)])) == [
        SYSTEM,
        QUESTION,
    ]
    assert [found.text for found in results_in(result)] == [RESULT]
    [name] = [call.name for message in messages for call in message.calls]
    assert name == wire.WIRES[api].tools(result.control)[0].name
    assert ("Translated from" in said(result)) == (source != api)


def test_geminis_schema_settings_and_losses_are_carried_or_listed():
    result = planned(OTHERS["gemini"], api="openai-chat")
    [tool] = result.control["tools"]
    assert tool["function"]["parameters"] == {
        "type": "object",
        "properties": {"type": {"type": ["array", "null"], "items": {}}},
    }
    assert (result.control["tool_choice"], result.control["max_completion_tokens"]) == ("required", 300)
    assert result.control_names == {"crm.lookup": "crm_lookup"}
    assert all(word in said(result) for word in ("topK", "googleSearch", "reasoning", "new ids"))


@each_api
def test_an_unanswered_call_is_named_and_given_a_note(api):
    log = conversation(calling(chat_call("a"), chat_call("b", "refund")), answering("a"))
    result = planned(log, api=api)
    assert {found.call_id: found.text[:10] for found in results_in(result)} == {"a": RESULT[:10], "b": "[No result"}
    assert "The call to refund (b) has no result" in said(result)


def test_a_message_between_a_call_and_its_result_is_moved_after_the_result():
    log = exchange("openai-responses") | {"status": 400}
    log["request"]["input"].insert(3, {"role": "assistant", "content": "Looking."})
    assert problems("openai-responses", log["request"])
    kinds = [item.get("type") or item["role"] for item in planned(log).control["input"]]
    assert kinds == ["user", "reasoning", "function_call", "function_call_output", "assistant"]


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_reasoning_item_without_its_following_item_is_dropped(role):
    log = exchange("openai-responses")
    log["request"]["input"][2:] = [{"role": role, "content": "Well?"}]
    assert problems("openai-responses", log["request"])
    assert "the item that it led to is missing (message 1)" in str(planned(log).changes[0])


@each_api
def test_repeated_ids_keep_each_result_with_its_own_call(api):
    log = conversation(calling(chat_call("x")), answering("x", "one"), calling(chat_call("x")), answering("x", "two"))
    result = planned(log, api=api)
    ids = [call.id for message in read_back(result) for call in message.calls]
    assert [(found.call_id, found.text) for found in results_in(result)] == list(zip(ids, ["one", "two"], strict=True))
    assert (ids == ["x", "x"]) == (api == "openai-chat")


@each_api
def test_the_neutral_shapes_own_fields_never_reach_a_provider(api):
    log = conversation(calling(chat_call("a")) | {"reasoning_content": "Hm."}, answering("a", "No.", is_error=True))
    result = planned(log, api=api)
    assert "Hm." not in json.dumps(result.control)
    assert results_in(result) == [ToolResult("a", "", "No.", True if api == "anthropic" else None)]
    assert "reasoning" in said(result) and ("error" in said(result)) == (api != "anthropic")


@each_api
def test_an_image_in_a_result_is_kept(api):
    log = exchange("anthropic")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    log["request"]["messages"][2]["content"][0]["content"].append(image)
    result = planned(log, {"results": {"2": "A scan."}}, api)
    assert PIXEL in json.dumps(result.control) and PIXEL in json.dumps(result.edited)


@each_api
def test_a_plain_text_tool_becomes_a_function_elsewhere(api):
    call = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*** Begin"}
    log = exchange("openai-responses", tools=[{"type": "custom", "name": "patch"}])
    log["request"]["input"][1:] = [call]
    [sent] = [call for message in read_back(planned(log, api=api)) for call in message.calls]
    assert sent.arguments == ("*** Begin" if api == "openai-responses" else '{"input":"*** Begin"}')


@each_api
@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [SCHEMA]},
        {"query": {"type": "str, optional"}, "type": {"type": "int"}},
        {"type": "dict", "properties": {"query": {"type": "List[int]", "required": True}}},
    ],
)
def test_a_schema_that_the_api_would_refuse_is_repaired_and_listed(api, schema):
    result = planned(conversation() | {"tools": chat_tools("lookup", schema=schema)}, api=api)
    assert "query" in wire.WIRES[api].tools(result.control)[0].parameters["properties"]
    assert "of lookup" in said(result)


@pytest.mark.parametrize(("marked", "sent"), [(4, 4), (5, 0)])
def test_cache_markers_stay_unless_there_are_too_many(marked, sent):
    blocks = [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}] * marked
    request = exchange("anthropic")["request"]
    request["messages"] = [{"role": "user", "content": blocks}, {"role": "assistant", "content": "Hi."}]
    assert json.dumps(planned(request).control).count("cache_control") == sent


def test_missing_tools_are_said_to_be_missing():
    run = run_of(conversation(calling(chat_call("a")), answering("a"))["messages"])
    assert "The log has no tool definitions." in " ".join(translated(run, run.decisions[-1], "anthropic")[1])


_ids = st.sampled_from(["a", "b", "", "x.y", "z" * 70])
_texts = st.sampled_from(["", " ", "words", None, []])
_calls = st.builds(chat_call, _ids, st.sampled_from(["lookup", "no such"]), st.sampled_from(["{}", "", "[1", "3"]))
_messages = st.one_of(
    st.builds(
        lambda role, text: {"role": role, "content": text}, st.sampled_from(["user", "assistant", "system"]), _texts
    ),
    st.lists(_calls, max_size=3).map(lambda calls: calling(*calls)),
    st.builds(answering, _ids, st.just("a result")),
)


@given(st.lists(_messages, max_size=8))
def test_any_broken_history_is_repaired_without_losing_a_result(messages):
    run = run_of(conversation(*messages))
    for api in APIS:
        sent = json.dumps(planned(run, {"system": "x"}, api).control)
        assert sent.count("a result") == json.dumps(messages).count("a result")


@given(st.lists(_messages, max_size=6), st.sampled_from(APIS[1:]), st.randoms(use_true_random=False))
def test_a_shuffled_recording_is_repaired_on_its_own_api(messages, api, random):
    request = planned(conversation(*messages), api=api).control
    history = request[wire.WIRES[api].HISTORY]
    random.shuffle(history)
    log = {"request": request | {wire.WIRES[api].HISTORY: history[1:] or history}, "status": 400, "response": {}}
    log["url"] = f"https://example.com/v1/{'messages' if api == 'anthropic' else 'responses'}"
    assert planned(log).api == api


def test_the_last_call_of_every_real_transcript_is_accepted_on_every_api_or_refused_with_the_reason(corpus):
    files = [corpus / json.loads(line)["file"] for line in (corpus / "expected.jsonl").read_text("utf-8").splitlines()]
    accepted, refusals = 0, []
    for found in (found for file in files for found in reading.read(from_paths([file]), [])):
        for api in APIS if found.transcript.decisions else ():
            try:
                accepted += bool(planned(Run(found.transcript), api=api))
            except StudioError as error:
                refusals.append(str(error))
    assert len(refusals) < accepted / 100
    assert all("server" in reason for reason in refusals)


@pytest.mark.parametrize("name", APIS)
def test_a_real_request_differs_from_its_replay_only_as_listed(corpus, name):
    for found in reading.read(from_paths([corpus / "http-pairs" / f"{name}.jsonl"]), []):
        run = Run(found.transcript)
        for decision in [decision for decision in run.decisions if not decision.gaps]:
            request, changes = translated(run, decision, name)
            for path in differences(run.request(decision), request):
                word = "message" if path[0] in ("messages", "input") else path[0]
                assert word in " ".join(changes) or decision.inherited, (path, changes)
