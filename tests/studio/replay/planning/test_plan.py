"""A replay on the recorded API is the recorded request with the edits, and says what else differs."""

import copy
import json

import pytest

from importers import wire
from storage.model import StudioError, Text, ToolResult
from studio.providers.draft import Turn
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.edits.trimming import PRUNED
from studio.replay.planning.plan import continued, fitted, plan, preview
from tests.provider_contract import problems, signature
from tests.studio.replay.logs import APIS, RESULT, SCHEMA, conversation, differences, exchange, planned, run_of, said

each_api = pytest.mark.parametrize("api", APIS)


def parts(api, request):
    return [part for raw in wire.split_request(api, request)[1] for part in wire.decode(api, raw).parts]


@each_api
def test_without_edits_the_recorded_body_is_sent_byte_for_byte(api):
    result = planned(exchange(api))
    assert json.dumps(result.control) == json.dumps(exchange(api)["request"])
    assert (result.edited, result.changes) == (None, [])


@each_api
@pytest.mark.parametrize(
    "edits",
    [
        {"tools": {"lookup": {"description": "Finds one invoice."}}},
        {"system": "Be brief."},
        {"model": "same"},
        {"settings": {"service_tier": "auto"}},
    ],
)
def test_an_edit_changes_one_field_and_leaves_the_recording_alone(api, edits):
    if "model" in edits:
        edits = {"messages": {"1" if api == "openai-chat" else "0": "Hello"}}
    run = run_of(exchange(api))
    before = copy.deepcopy(run.request(run.decisions[0]))
    result = planned(run, edits)
    assert len(differences(result.control, result.edited)) == 1
    assert result.control == before == run.request(run.decisions[0])


@each_api
def test_reordering_a_schema_is_an_edit(api):
    result = planned(exchange(api), {"tools": {"lookup": {"parameters": dict(sorted(SCHEMA.items()))}}})
    assert [path[-1] for path in differences(result.control, result.edited)] == ["(order)"]


@each_api
def test_a_rename_carries_through_the_history_and_the_tool_choice(api):
    choice = {
        "openai-chat": {"type": "function", "function": {"name": "lookup"}},
        "openai-responses": {"type": "function", "name": "lookup"},
        "anthropic": {"type": "tool", "name": "lookup"},
    }[api]
    log = exchange(api, tool_choice=choice, model="claude-sonnet-4-5" if api == "anthropic" else "gpt-4.1")
    result = planned(log, {"tools": {"lookup": {"name": "find_invoice"}}})
    assert json.dumps(result.edited) == json.dumps(result.control).replace('"lookup"', '"find_invoice"')
    assert result.edited_names == {"lookup": "find_invoice"}


def test_a_rename_reaches_the_results_of_a_tool_search():
    log = exchange("anthropic")
    log["request"]["messages"][2]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "search"}]
    assert '"search"' not in json.dumps(planned(log, {"tools": {"search": {"name": "articles"}}}).edited)


@each_api
def test_two_tools_can_swap_names(api):
    result = planned(exchange(api), {"tools": {"lookup": {"name": "search"}, "search": {"name": "lookup"}}})
    assert [tool.name for tool in wire.WIRES[api].tools(result.edited)] == ["search", "lookup"]
    assert [part.name for part in parts(api, result.edited) if hasattr(part, "arguments")] == ["search"]


@each_api
def test_tools_are_added_removed_and_merged(api):
    edits = {"tools": {"lookup": {"merge_into": "search"}, "search": {"name": "find"}, "refund": {"description": "x"}}}
    edited = planned(exchange(api), edits).edited
    assert [tool.name for tool in wire.WIRES[api].tools(edited)] == ["find", "refund"]
    assert [part.name for part in parts(api, edited) if hasattr(part, "arguments")] == ["find"]
    bare = planned(exchange(api), {"tools": {"lookup": None, "search": None}})
    assert differences(bare.control, bare.edited) == [("tools",)]


@each_api
def test_a_result_is_rewritten_trimmed_or_pruned(api):
    at = "2" if api == "anthropic" else "3"

    def result_under(edits):
        [found] = [p for p in parts(api, planned(exchange(api), edits).edited) if isinstance(p, ToolResult)]
        return found

    failed = result_under({"results": {at: {"text": "No such invoice.", "is_error": True}}})
    assert (failed.text, failed.is_error) == ("No such invoice.", True if api == "anthropic" else None)
    assert result_under({"keep_results": 0}).text == PRUNED
    assert result_under({"keep_results": 1}).text == RESULT
    long = {"results": {at: "word " * 500}}
    assert "[Cut from" in result_under(long | {"trim_results": {"lookup": 60}}).text
    assert "[Cut from" not in result_under(long | {"trim_results": {"search": 60}}).text


@each_api
def test_removing_a_call_removes_its_result(api):
    edited = planned(exchange(api), {"messages": {"1" if api == "anthropic" else "2": None}}).edited
    assert "call_1" not in json.dumps(edited)


@pytest.mark.parametrize(
    "edits", [{"messages": {"4": None}}, {"messages": {"4": None, "5": None}}, {"results": {"2": {"is_error": True}}}]
)
def test_an_edit_leaves_a_history_that_anthropic_accepts(edits):
    log = exchange("anthropic")
    messages = log["request"]["messages"]
    messages[2]["content"][0]["content"].append(
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    )
    messages += [{"role": role, "content": "Text."} for role in ("assistant", "user", "system")]
    result = planned(log, edits)
    assert result.control == log["request"] and result.changes


def test_a_system_prompt_in_blocks_keeps_its_cache_marker_and_other_blocks():
    blocks = [
        {"type": "text", "text": "One."},
        {"type": "text", "text": "Two.", "cache_control": {"type": "ephemeral"}},
    ]
    result = planned(exchange("anthropic", system=blocks), {"system": "First.\nTwo."})
    assert differences(result.control, result.edited) == [("system", 0, "text")]


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"tools": {"lokup": None}}, "not offered a tool called lokup. Its tools: .*lookup"),
        ({"tools": {"lookup": {"name": "find invoice"}}}, "letters, digits"),
        ({"tools": {"lookup": {"name": "search"}}}, "Two tools would be called search"),
        ({"tools": {"lookup": {"parameters": {"type": "array"}}}}, "root of the schema"),
        (
            {"tools": {"lookup": {"parameters": {"type": "object", "required": 3}}}},
            "would be refused.*(required|JSON Schema)",
        ),
        ({"tools": {"lookup": {"strict": True}}}, "additionalProperties"),
        ({"tools": {"lookup": {"merge_into": "nothing"}}}, "cannot be merged"),
        ({"messages": {"40": "x"}}, "Message 40 is not in what this decision saw"),
        ({"messages": {"3": "x"}}, "is a tool result"),
        ({"results": {"1": "x"}}, "no tool result at 1"),
        ({"settings": {"messages": []}}, "not a setting"),
        ({"settings": {"store": True}}, "'store' cannot be sent as edited"),
        ({"settings": {"web_search_options": {}}}, "must not act on the world"),
        ({"model": "gpt-5", "settings": {"temperature": 0}}, "a model that reasons refuses it"),
    ],
)
def test_an_edit_that_cannot_work_is_refused_with_the_reason(edits, reason):
    with pytest.raises(StudioError, match=reason):
        planned(exchange("openai-chat"), edits)


def test_a_replay_has_no_side_effects_unless_provider_tools_are_approved():
    tools = [*exchange("openai-responses")["request"]["tools"], {"type": "mcp", "server_label": "crm"}]
    log = exchange("openai-responses", tools=tools, store=True, stream=True, background=True, conversation="conv_1")
    result = planned(log, {"system": "x"})
    for request in (result.control, result.edited):
        assert [tool["type"] for tool in request["tools"]] == ["function", "function"]
        assert (request["store"], request["stream"]) == (False, False)
        assert not request.keys() & {"conversation", "background"}
    assert all(word in said(result) for word in ("mcp", "'store'", "'conversation'", "stream"))
    approved = planned(log, provider_tools=True).control
    assert approved["tools"] == tools and "conversation" not in approved


def test_anthropic_mcp_servers_are_left_out_and_masked_credentials_cannot_be_approved():
    assert "mcp_servers" not in planned(exchange("anthropic", mcp_servers=[{"url": "https://example.com"}])).control
    log = exchange("openai-responses", tools=[{"type": "mcp", "authorization": "dummy"}])
    with pytest.raises(StudioError, match="masked on import"):
        planned(log, provider_tools=True)


def test_history_held_on_the_server_is_written_out_or_the_replay_is_refused():
    first = exchange("openai-responses")
    first["response"]["id"] = "resp_1"
    second = exchange("openai-responses", input="Thanks.", previous_response_id="resp_1")
    control = planned([first, second]).control
    assert "previous_response_id" not in control and len(control["input"]) == 6
    with pytest.raises(StudioError, match="held on the provider's server"):
        planned(second)


def thinking_exchange(model):
    log = exchange("anthropic", model=model, thinking={"type": "adaptive"})
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": signature(log["request"], 1)}
    log["request"]["messages"][1]["content"].insert(0, thought)
    return log


def test_both_arms_drop_thinking_that_an_edit_invalidates():
    log = thinking_exchange("claude-opus-5-5")
    assert planned(log).control == log["request"]
    result = planned(log, {"tools": {"lookup": {"description": "New."}}})
    assert "Look it up" not in json.dumps([result.control, result.edited])
    assert differences(result.control, result.edited) == [("tools", 0, "description")]
    assert "both arms go without it (message 1)" in said(result)


def test_thinking_stays_where_the_edit_leaves_it_valid():
    for model, edits in (("claude-sonnet-4-6", {"system": "x"}), ("claude-opus-5-5", {"settings": {"max_tokens": 9}})):
        assert "Look it up" in json.dumps(planned(thinking_exchange(model), edits).edited)


def test_reasoning_goes_with_the_item_ids_that_point_at_it():
    result = planned(exchange("openai-responses"), {"model": "gpt-5.5"})
    assert differences(result.control, result.edited) == [("model",)]
    assert [item.get("id") for item in result.control["input"]] == [None] * 3


def test_a_setting_that_one_model_refuses_leaves_both_arms():
    result = planned(exchange("openai-chat", temperature=0, max_tokens=50), {"model": "gpt-5"})
    assert differences(result.control, result.edited) == [("model",)]
    assert "temperature" not in result.control and result.control["max_completion_tokens"] == 50


def test_a_temperature_reaches_an_older_claude_only_when_the_user_sets_one():
    log = exchange("anthropic", model="claude-sonnet-4-5", temperature=1)
    assert "'temperature'" in said(planned(log))
    result = planned(log, {"settings": {"temperature": 0}})
    assert (result.control["temperature"], result.edited["temperature"]) == (1, 0)


def test_lone_surrogates_and_nan_are_replaced_and_listed():
    log = exchange("anthropic", system="half \ud83d")
    log["request"]["messages"][1]["content"][0]["input"] = {"x": float("nan"), "note": "NaN"}
    result = planned(log)
    assert result.control["system"] == "half \ufffd"
    assert result.control["messages"][1]["content"][0]["input"] == {"x": None, "note": "NaN"}
    assert len(result.changes) == 2


def test_a_request_can_be_previewed_without_a_model_but_not_sent():
    run = run_of(conversation()["messages"])
    assert preview(run, run.decisions[0], Edits(), Endpoint()).control["messages"]
    with pytest.raises(StudioError, match="Name the model"):
        plan(run, run.decisions[0], Edits(), Endpoint())


def test_a_hosted_provider_is_not_sent_another_vendors_model():
    run = run_of(exchange("openai-chat"))
    with pytest.raises(StudioError, match=r"does not serve gpt-4\.1"):
        plan(run, run.decisions[0], Edits(), Endpoint("anthropic"))


def test_edits_are_narrowed_to_what_a_decision_saw():
    run = run_of(exchange("openai-chat"))
    tools = {"gone": None, "other": {"description": "x", "existing": True}, "new": {}, "lookup": {"merge_into": "gone"}}
    narrowed = fitted(Edits.from_json({"tools": tools, "messages": {"1": "a", "9": "b"}}), run, run.decisions[0])
    assert narrowed.to_json() == {"tools": {"new": {}}, "messages": {"1": "a"}}


@each_api
def test_a_request_continues_with_results_and_a_user_turn(api):
    request = planned(exchange(api)).control
    # The id repeats an earlier one, as some local servers make them.
    reply = [raw for raw in wire.split_request(api, request)[1] if wire.decode(api, raw).role == "assistant"]
    after = continued(
        api, request, reply, [ToolResult("call_1", "lookup", "Second.")], [Turn("user", [Text("And now?")])]
    )
    assert problems(api, after) == []
    history = wire.split_request(api, request)[1]
    assert wire.split_request(api, after)[1][: len(history)] == history
    assert [part.text for part in parts(api, after)[-2:]] == ["Second.", "And now?"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "Not JSON at line 1"),
        (b"\xff\xfe\xfd", "not text"),
        (b"[]", "must be an object"),
        (b'{"tool": {}}', "cannot have the key 'tool'"),
        (b'{"system": 3}', "'system' must be text"),
        (b'{"tools": {"a": {"input_schema": {}}}}', "tool 'a' cannot have the key 'input_schema'"),
        (b'{"tools": {"a": null, "a": {}}}', "'a' appears twice"),
        (b'{"settings": {"temperature": NaN}}', "NaN is not JSON"),
        (b'{"results": {"last": "x"}}', "names no result"),
        (b'{"trim_results": {"*": 1}}', "50 tokens or more"),
        (b"[" * 100_000, "too large to read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_edits_file_is_refused_by_name(content, reason):
    with pytest.raises(StudioError, match=f"edits.json.*{reason}"):
        Edits.from_bytes(content, "edits.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edits_survive_a_file(encoding):
    document = {
        "system": "",
        "tools": {"a": {"name": "é"}, "b": None},
        "messages": {"1": None},
        "results": {"3.1": {"text": "x", "is_error": False}},
        "keep_results": 0,
        "settings": {"seed": None},
    }
    assert Edits.from_bytes(json.dumps(document, ensure_ascii=False).encode(encoding), "e").to_json() == document


@pytest.mark.parametrize("recorded", [{}, {"store": False}])
def test_a_provider_that_refuses_store_is_never_sent_it(recorded):
    run = run_of(conversation() | recorded)
    unsent = preview(run, run.decisions[0], Edits(), Endpoint(base_url="https://api.mistral.ai/v1"))
    assert "store" not in unsent.control
