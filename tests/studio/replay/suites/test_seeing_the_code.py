"""A suite is run with the tools and prompt of the user's code, wherever that keeps them."""

import json
import shlex
import sys

import psutil
import pytest

from storage.model import StudioError
from studio.replay.edits.model import Edits
from studio.replay.experiments import selection
from studio.replay.suites import suites, tool_sources
from studio.replay.suites.first_request import first_request
from tests.logs import calls, result, user
from tests.paths import ROOT
from tests.strict_server import StrictServer, say
from tests.studio.replay import shop
from tests.studio.replay.suites.agents import sending_agent, starts

FIXED = [shop.tool("get_order", "Returns one order by its id.", "order_id"), *shop.TOOLS[1:]]
FLIGHTS = [shop.tool("find_flight", "Finds flights.", "query")]


def system(text):
    return {"role": "system", "content": text}


def request(tools, *messages):
    return {"model": "gpt-4o", "messages": list(messages), "tools": tools}


def case(tools, *messages, wanted="get_order"):
    return request(tools, *messages) | {"expect": {"tool": wanted}}


@pytest.fixture
def tested(command, tmp_path):
    """Runs a suite's lines. Gives the JSON, the warnings, and the requests that the model got, by their last text."""

    def run(lines, *options, script=shop.persuadable, status=0):
        (file := tmp_path / "suite.jsonl").write_bytes(suites.to_file(lines))
        with StrictServer(script) as server:
            output, said = command("test", file, "--base-url", server.url(), "--json", *options, status=status)
        assert not server.refused and len(server.requests) <= len(lines)
        return output, said, {str(each.history[-1].get("content")): each.body for each in server.requests}

    return run


def test_a_saved_fix_fails_until_the_code_has_it(library, load, tested, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-dummy-that-stands-for-a-real-key")
    [opened] = load(shop.cancellation() | {"id": "run-7", "task_id": "cancel"})
    cases = selection.named(library, [(opened.row.id, "d1")] * 2, None)
    saved = suites.lines_for(library, cases, Edits.from_json(shop.CLEARER))
    gate = ["--min-accuracy", 1, "--"]
    broken, *_ = tested(saved * 2, *gate, *sending_agent(tmp_path, request(shop.TOOLS, user("Hi"))), status=1)
    mended, said, _ = tested(saved, *gate, *sending_agent(tmp_path, request(FIXED, user("Hi"))))
    assert (broken["accuracy"], mended["accuracy"], mended["frozen"]) == (0, 1, 0) and "your code" not in said
    [(pid, *told), _] = starts(tmp_path)
    assert told == ["run-7", opened.run.transcript.task, "Is order A1 open?", "no-key"]
    assert not psutil.pid_exists(pid) and not (tmp_path / "went_on").exists()


def test_each_case_gets_the_tools_and_prompt_of_its_own_agent(tested, tmp_path):
    saved = [
        case(shop.TOOLS, system("Old shop."), system("Old rules."), user("A1?")),
        case(FLIGHTS, system("Old travel."), user("Oslo?"), wanted="find_flight"),
    ]
    shop_now, travel_now = request(FIXED, system("Shop."), user("x")), request(FLIGHTS, user("x"))
    output, said, sent = tested(saved, "--", *sending_agent(tmp_path, shop_now))
    assert (sent["A1?"]["messages"], sent["A1?"]["tools"]) == ([system("Shop."), user("A1?")], FIXED)
    assert sent["Oslo?"]["messages"][0] == system("Old travel.") and output["frozen"] == 1 and "1 of the 2" in said
    output, _, sent = tested(saved, "--", *sending_agent(tmp_path, shop_now, {"Oslo?": travel_now}))
    assert (sent["Oslo?"]["messages"], sent["Oslo?"]["tools"], output["frozen"]) == ([user("Oslo?")], FLIGHTS, 0)


def test_a_saved_rename_is_the_same_agent_and_a_helper_with_fewer_tools_is_another(tested, tmp_path):
    renamed = [shop.tool("find_order", "Returns one order by its id.", "order_id"), *shop.TOOLS[1:]]
    saved = [
        case(FIXED, system("Shop."), user("A1?")),
        case(renamed, system("Shop."), user("B2?"), wanted="find_order"),
        case(FIXED[:1], system("You only look up."), user("C3?")),
    ]
    output, _, sent = tested(saved, "--", *sending_agent(tmp_path, request(FIXED, system("Shop."), user("x"))))
    assert ([each["passed"] for each in output["cases"]], output["frozen"]) == ([True, False, True], 1)
    assert sent["C3?"]["messages"][0] == system("You only look up.")
    (file := tmp_path / "shop.json").write_text(json.dumps(FIXED))
    assert not tested(saved, "--tools", file)[0]["cases"][1]["passed"]


def test_a_case_from_after_a_hand_off_is_not_given_the_first_agents_tools(tested, tmp_path):
    triage = request([shop.tool("transfer_to_shop", "Hands over.", "reason")], user("x"))
    saved = [case(shop.TOOLS, user("A1?"), calls("transfer_to_shop", reason="order"), result("Done."))]
    agent = sending_agent(tmp_path, triage)
    assert "hands over" in tested(saved, "--", *agent, status=1)[1]
    (file := tmp_path / "shop.json").write_text(json.dumps(FIXED))
    assert tested(saved, "--tools", file, "--", *agent)[0]["accuracy"] == 1


def test_only_what_follows_two_dashes_is_run(tested, tmp_path):
    tested([case(FIXED, user("A1?"))], sending_agent(tmp_path, {})[2], status=2)
    assert not (tmp_path / "started").exists()


def test_tools_that_the_code_no_longer_sends_are_gone(tested, tmp_path):
    agent = sending_agent(tmp_path, {"model": "gpt-5", "messages": [user("x")]})
    output, said, sent = tested([case(FIXED, user("A1?"))], "--", *agent, script=[say("I cannot.")])
    assert output["accuracy"] == 0 and "tools" not in sent["A1?"]
    assert "offers no tools" in said and "asks for gpt-5, and cases name gpt-4o" in said


def test_a_spreadsheet_gets_its_tools_prompt_and_model_from_an_agent_on_another_api(command, tmp_path):
    (sheet := tmp_path / "labels.csv").write_text("request,expected_tool\nWhere is A1?,Get_order\n")
    tool = {"name": "get_order", "description": "By its id.", "input_schema": FIXED[0]["function"]["parameters"]}
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": "Shop.", "tools": [tool], "messages": [user("x")]}
    output, _ = command("test", sheet, "--dry-run", "--json", "--", *sending_agent(tmp_path, body, path="/v1/messages"))
    [sent] = output["requests"]
    assert (sent["model"], sent["system"], sent["tools"]) == (body["model"], "Shop.", [tool])


@pytest.mark.parametrize(
    ("code", "seconds", "said"),
    [
        ("print('api_key=sk-' + 'a1B2' * 10, 'is bad'); raise SystemExit(3)", 60, r"(?s)exited with 3.*\] is bad"),
        ("import time; time.sleep(600)", 0.1, "was stopped after 0.1 seconds"),
    ],
)
def test_an_agent_that_never_calls_a_model_is_an_error(code, seconds, said):
    with pytest.raises(StudioError, match=said):
        first_request([sys.executable, "-S", "-c", code], {"api": "openai-chat", "messages": [user("Hi")]}, seconds)


FUNCTIONS = '''
print("Loading.")
PRODUCTS = [{"name": "Lamp", "description": "Bright."}]

def get_order(order_id: str):
    """Returns one order by its id."""

def main():
    """Runs."""
'''


@pytest.mark.parametrize(
    ("more", "names", "found"),
    [
        ("", "", {"get_order": "Returns one order by its id.", "main": "Runs."}),
        ("", ":get_order", {"get_order": "Returns one order by its id."}),
        ("TOOLS = [get_order]", ":TOOLS", {"get_order": "Returns one order by its id."}),
        (f"TOOLS = {shop.TOOLS[:1]}", "", {"get_order": "Looks things up."}),
        (f"OLD, NEW = {shop.TOOLS[:1]}, {FLIGHTS}", ":NEW", {"find_flight": "Finds flights."}),
        ("import anthropic; tool = anthropic.beta_tool(get_order)", "", {"get_order": "Returns one order by its id."}),
        (
            "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('shop')\n"
            "server.tool('find', description='Served.')(get_order)",
            "",
            {"find": "Served."},
        ),
    ],
)
def test_a_python_file_gives_the_tools_that_it_declares_or_else_its_functions(tmp_path, more, names, found):
    (file := tmp_path / "shop.py").write_text(FUNCTIONS + more)
    assert {tool.name: tool.description for tool in tool_sources.read(f"{file}{names}")} == found


@pytest.mark.parametrize(
    ("code", "said"),
    [("import no_such_module", "No module"), ("X = 1", "no tools"), (f"A, B = {shop.TOOLS}, {FIXED}", "two defin")],
)
def test_a_python_file_that_gives_no_clear_tools_is_refused(tmp_path, code, said):
    (file := tmp_path / "shop.py").write_text(code)
    with pytest.raises(StudioError, match=said):
        tool_sources.read(str(file))


def test_test_and_lint_read_python_and_lint_runs_no_file_that_was_not_named(tested, command, tmp_path):
    (file := tmp_path / "shop.py").write_text(FUNCTIONS)
    assert tested([case(shop.TOOLS, user("A1?"))], "--tools", file)[0]["accuracy"] == 1
    found, _ = command("lint", file, "--json")
    assert any(each["tools"] == ["main"] for each in found)
    _, said = command("lint", tmp_path, "--json", status=1)
    assert "Loading." not in said


def test_lint_reads_an_mcp_server(command):
    server = shlex.join([sys.executable, str(ROOT / "tests/studio/replay/playback/billing_server.py")])
    assert "in 3 tools" in command("lint", "--mcp-command", server)[0]
