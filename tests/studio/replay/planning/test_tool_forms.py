"""Tools in namespaces and toolsets, and tools that the history declares, are read, edited and replayed."""

import json
from dataclasses import replace

import pytest
from anthropic.types import BrowserToolsetConfigsParam, ComputerToolsetConfigsParam

from importers import wire
from importers.wire.anthropic_messages import TOOLSETS
from storage.gaps import Gap
from storage.model import StudioError, Supplied, ToolResult, ToolSpec
from studio.analysis.run import Run
from studio.replay.planning.plan import continued
from tests.provider_contract import offered_tools, problems
from tests.studio.replay.logs import APIS, QUESTION, SCHEMA, differences, exchange, planned, run_of, said

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
ASK = {"role": "user", "content": QUESTION}
SEARCH = {"type": "tool_search", "execution": "client", "description": "Finds tools.", "parameters": SCHEMA}
WAIT = {"type": "wait_20261101", "name": "wait"}


def function(name, schema=SCHEMA, **fields):
    return {"type": "function", "name": name, "description": "Finds things.", "parameters": schema, **fields}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "Some tools.", "tools": list(tools)}


def called(call_id, name, namespace=None, **arguments):
    call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
    output = {"type": "function_call_output", "call_id": call_id, "output": "Found."}
    return [call | ({"namespace": namespace} if namespace else {}), output]


def searched(call_id, *tools):
    both = {"call_id": call_id, "execution": "client", "status": "completed"}
    return [
        {"type": "tool_search_call", **both, "arguments": {"query": "invoices"}},
        {"type": "tool_search_output", **both, "tools": list(tools)},
    ]


def responses(*items, tools=None, reply=()):
    log = exchange("openai-responses", input=list(items), tools=tools)
    log["request"] = {key: value for key, value in log["request"].items() if value and key != "instructions"}
    log["request"]["store"] = False
    log["response"]["output"] = list(reply) or log["response"]["output"]
    return log


def names_in(request):
    return [(space, tool.get("name") or tool["type"]) for space, tool in offered_tools(request)]


def rules_found(load, log):
    return {finding.rule for opened in load(log) for finding in opened.analysis.findings}


def tools_in_the_input(**options):
    declared = {"type": "additional_tools", "role": "developer", "tools": [function("lookup")]}
    prompt = {"role": "developer", "content": "You answer billing questions."}
    return responses(declared, prompt, ASK, *called("a", "lookup", query="x"), **options)


def two_searches(**options):
    tools = [namespace("crm", function("search", BY_ID)), namespace("docs", function("search"), function("read"))]
    history = [*called("a", "search", "crm", id="7"), *called("b", "search", "docs", query="refunds")]
    return responses(ASK, *history, tools=tools, **options)


def loaded_by_search(**options):
    billing = namespace("billing", function("lookup", defer_loading=True))
    history = [*searched("s1", billing), *called("a", "lookup", "billing", query="x"), *searched("s2", billing)]
    return responses(ASK, *history, tools=[function("shell"), SEARCH], **options)


@pytest.mark.parametrize(
    ("log", "names"),
    [
        (tools_in_the_input, ["lookup"]),
        (two_searches, ["crm.search", "docs.search", "read"]),
        (loaded_by_search, ["shell", "tool_search", "lookup"]),
    ],
)
def test_each_form_is_offered_sent_as_recorded_and_translated_whole(log, names):
    run = run_of(log())
    assert list(run.setup(run.decisions[-1]).by_name) == names
    assert {action.call.name for action in run.actions} <= set(names)
    result = planned(run)
    assert (json.dumps(result.control), result.changes) == (json.dumps(log()["request"]), [])
    assert planned(run, model="gpt-5.5").control == log()["request"] | {"model": "gpt-5.5"}
    for api, model in (("openai-chat", None), ("anthropic", None), ("openai-responses", "gpt-4.1")):
        control = planned(run, api=api, model=model).control
        offered = [tool.name for tool in wire.WIRES[api].tools(control)]
        assert [name.replace(".", "_") for name in offered] == [name.replace(".", "_") for name in names]
        messages = [wire.decode(api, raw) for raw in wire.split_request(api, control)[1]]
        assert sum(len(message.calls) for message in messages) == len(run.actions)


@pytest.mark.parametrize(
    ("log", "reply", "found"),
    [
        (tools_in_the_input, called("z", "lookup", wrong=1), {"invalid-arguments"}),
        (two_searches, called("z", "search", "crm", id="7"), set()),
        (two_searches, called("z", "search", "crm", query="7"), {"invalid-arguments"}),
        (two_searches, called("z", "read", "crm", query="7"), {"unknown-tool"}),
        (loaded_by_search, called("z", "lookup", "billing", query="x"), set()),
    ],
)
def test_a_call_is_checked_against_its_own_tool(load, log, reply, found):
    assert rules_found(load, log(reply=reply[:1])) & {"invalid-arguments", "unknown-tool"} == found


def test_an_edit_reaches_the_tool_where_it_was_declared():
    result = planned(tools_in_the_input(), {"tools": {"lookup": {"description": "New."}}})
    assert differences(result.control, result.edited) == [("input", 0, "tools", 0, "description")]
    added = planned(tools_in_the_input(), {"tools": {"refund": {}}}).edited
    assert "tools" not in added and names_in(added) == [(None, "lookup"), (None, "refund")]
    removed = planned(tools_in_the_input(), {"tools": {"lookup": None}}).edited
    assert "additional_tools" not in json.dumps(removed)
    prompt = planned(tools_in_the_input(), {"system": "Be brief."})
    assert differences(prompt.control, prompt.edited) == [("input", 1, "content")]


def test_a_tool_that_was_loaded_twice_is_edited_in_both_places_and_never_pruned():
    edits = {"tools": {"lookup": {"name": "find"}, "tool_search": {"description": "New."}}, "keep_results": 0}
    edited = planned(loaded_by_search(), edits).edited
    assert names_in(edited) == [(None, "shell"), (None, "tool_search"), ("billing", "find"), ("billing", "find")]
    assert edited["tools"][1] == SEARCH | {"description": "New."}
    assert "Finds things" not in json.dumps(planned(loaded_by_search(), api="anthropic").control["messages"])
    for refused in ({"results": {"2": "x"}}, {"tools": {"tool_search": {"name": "find"}}}):
        with pytest.raises(StudioError, match=r"tool definitions|no name"):
            planned(loaded_by_search(), refused)


def test_a_function_loaded_on_its_own_keeps_a_namespace_of_its_name():
    log = responses(ASK, *searched("s", function("lookup")), *called("a", "lookup", "lookup"), tools=[SEARCH])
    result = planned(log, {"tools": {"lookup": {"name": "find"}}}, model="gpt-5.5")
    assert [request["input"][3]["namespace"] for request in (result.control, result.edited)] == ["lookup", "find"]


def test_loaded_tools_are_not_taken_for_all_the_tools_of_a_log_that_has_no_list(load):
    items = [*loaded_by_search()["request"]["input"], *called("z", "shell"), {"role": "assistant", "content": "Paid."}]
    assert "unknown-tool" not in rules_found(load, items)
    run = run_of(items)
    assert Gap.NO_TOOLS in run.gaps(run.decisions[-1])
    assert ("billing", "lookup") in names_in(planned(run, model="gpt-5.6").control)
    run = Run(replace(run.transcript, supplied=Supplied((ToolSpec("shell"),))))
    assert list(run.setup(run.decisions[-1]).by_name) == ["shell", "lookup"]


def test_namesakes_are_renamed_and_merged_apart():
    result = planned(two_searches(), {"tools": {"crm.search": {"name": "customer"}}})
    assert names_in(result.edited) == [("crm", "customer"), ("docs", "search"), ("docs", "read")]
    assert differences(result.control["input"], result.edited["input"]) == [(1, "name")]
    assert result.edited_names == {"crm.search": "customer", "docs.search": "search"}
    merged = planned(two_searches(), {"tools": {"crm.search": {"merge_into": "docs.search"}}})
    assert differences(merged.control["input"], merged.edited["input"]) == [(1, "namespace")]


def test_a_search_is_answered_with_tools_but_never_with_one_that_the_provider_runs():
    request = planned(responses(ASK, tools=[SEARCH])).control
    tools = json.dumps([function("lookup"), {"type": "mcp", "server_label": "crm"}])
    for text, offered in ((tools, ["tool_search", "lookup"]), ("Nothing was recorded.", ["tool_search"])):
        after = continued("openai-responses", request, searched("s")[:1], [ToolResult("s", "tool_search", text)])
        assert problems("openai-responses", after) == []
        assert [name for _, name in names_in(after)] == offered


def test_the_result_of_a_call_that_the_provider_ran_stays_a_result():
    clock = [{"type": "clock_call", "call_id": "c"}, {"type": "clock_call_output", "call_id": "c", "output": "Noon"}]
    assert planned(responses(ASK, *clock)).control["input"] == [ASK, *clock]


def use(call_id, name, toolset=None):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {}} | (
        {"toolset_name": toolset} if toolset else {}
    )


def answer(call_id, text, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": text, **fields}


def messages(*turns, tools, **fields):
    history = [{"role": ("assistant", "user")[at % 2], "content": blocks} for at, blocks in enumerate(turns)]
    return exchange("anthropic", messages=[ASK, *history], tools=tools, **fields)


def browsing():
    tools = [{"type": "browser_toolset_20260801"}, {"type": "computer_toolset_20260801"}]
    calls = [use("a", "navigate", "browser"), use("b", "screenshot", "computer")]
    results = [answer("a", "Open.", toolset_name="browser"), answer("b", "A page.", toolset_name="computer")]
    log = messages(calls, results, tools=tools)
    log["response"]["content"] = [use("c", "screenshot", "browser")]
    return log


def test_the_toolsets_have_the_members_that_the_sdk_lists():
    listed = {"browser": BrowserToolsetConfigsParam, "computer": ComputerToolsetConfigsParam}
    assert {name: set(members) for name, members in TOOLSETS.items()} == {
        name: set(configs.__annotations__) for name, configs in listed.items()
    }


def test_a_toolset_is_the_clients_to_run_and_a_member_can_be_switched_off(load):
    assert "unknown-tool" not in rules_found(load, browsing())
    names = [action.call.name for action in run_of(browsing()).actions]
    assert names == ["navigate", "computer.screenshot", "browser.screenshot"]
    result = planned(browsing(), {"tools": {"navigate": None}})
    assert (result.control, result.changes) == (browsing()["request"], [])
    assert result.edited["tools"][0]["configs"] == {"navigate": {"enabled": False}}
    reply = [{"role": "assistant", "content": browsing()["response"]["content"]}]
    assert problems("anthropic", continued("anthropic", result.control, reply, [ToolResult("c", "", "A page.")])) == []
    assert planned(browsing(), api="openai-chat").control_names["browser.screenshot"] == "browser_screenshot"


def waiting():
    ended = [answer("a", "No such invoice.", status="failed"), answer("w", "Ready.")]
    tools = [{"name": "lookup", "input_schema": SCHEMA}, WAIT]
    return messages(
        [use("a", "lookup")], [answer("a", "Begun.", status="running")], [use("w", "wait")], ended, tools=tools
    )


def test_a_call_that_is_left_running_ends_with_its_last_result():
    run = run_of(waiting())
    assert (run.actions[0].answer.result.text, run.actions[0].answer.result.is_error) == ("No such invoice.", True)
    result = planned(run, {"results": {"4": {"is_error": False}}})
    assert (result.control, result.changes) == (waiting()["request"], [])
    assert differences(result.control, result.edited) == [("messages", 4, "content", 0, "status")]
    assert "No such invoice" not in json.dumps(planned(run, {"messages": {"1": None}}).edited)
    with pytest.raises(StudioError, match="needs the wait tool"):
        planned(run, {"tools": {"wait": None}})
    for api in APIS[:2]:
        assert "Result of lookup: No such invoice." in json.dumps(planned(run, api=api).control)


def test_a_tool_that_a_system_message_defines_is_edited_there_or_offered_from_the_start():
    inline = {"type": "tool_definition", "definition": {"name": "refund", "input_schema": BY_ID}}
    log = exchange("anthropic")
    log["request"]["messages"].append({"role": "system", "content": [{"type": "tool_addition", "tool": inline}]})
    result = planned(log, {"tools": {"refund": {"description": "New."}}})
    assert differences(result.control, result.edited) == [
        ("messages", 3, "content", 0, "tool", "definition", "description")
    ]
    assert "refund" not in json.dumps(planned(log, {"tools": {"refund": None}}).edited)
    older = planned(log, model="claude-sonnet-4-6")
    assert [tool["name"] for tool in older.control["tools"]] == ["lookup", "search", "refund"]
    assert "from the start (message 3)" in said(older)


def test_a_removed_tool_leaves_the_results_of_a_search():
    log = exchange("anthropic")
    log["request"]["messages"][2]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "search"}]
    assert "tool_reference" not in json.dumps(planned(log, {"tools": {"search": None}}).edited)


def test_labels_stay_on_messages_that_are_now_read_more_closely():
    """The ids are those that format 1 gave."""
    places = [
        (loaded_by_search, 1),
        (loaded_by_search, 2),
        (two_searches, 1),
        (browsing, 1),
        (waiting, 2),
        (waiting, 4),
    ]
    assert [run_of(log()).message_ids[at] for log, at in places] == [
        "3d1bbabf9d52-1",
        "98564d9f5927-1",
        "0d2e9d3507e0-1",
        "293773bd80c3-1",
        "bd4ceeccd210-1",
        "e4ab201a2383-1",
    ]
