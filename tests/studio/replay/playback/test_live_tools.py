"""Live tools are off by default and never write without approval; contract tests need no model."""

import json
import shlex
import socket
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner

from storage.model import StudioError
from studio.cli import contract
from studio.replay.playback import contracts, live_tools
from studio.replay.playback.live_tools import LiveTools, NeedsApproval, Source
from tests.studio.replay.logs import answering, calling, chat_call, conversation
from tests.studio.replay.playback.billing_server import billing

FUNCTIONS = '''
import time

def lookup(query: str):
    """Finds invoices."""
    if not isinstance(query, str):
        raise ValueError("bad input")
    return [{"id": query}]

async def wait(seconds: float = 0):
    time.sleep(seconds)
    return "Waited."
'''


@pytest.fixture
def mcp_server():
    refunds = []
    server = uvicorn.Server(uvicorn.Config(billing(refunds).streamable_http_app(), log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield Source("mcp-url", f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"), refunds
        server.should_exit = True
        thread.join()


@pytest.fixture
def functions(tmp_path):
    (path := tmp_path / "tools.py").write_text(FUNCTIONS)
    return str(path)


def test_a_source_is_off_until_switched_on_and_only_in_its_project(library, functions):
    live_tools.save(library.db, "default", [Source("python", functions)])
    assert live_tools.connect(library.db, "default") is None
    live_tools.save(library.db, "default", [Source("python", functions, enabled=True)])
    assert list(live_tools.connect(library.db, "default").tools) == ["lookup", "wait"]
    assert live_tools.connect(library.db, "other") is None


def test_an_mcp_tool_that_is_not_declared_read_only_needs_approval_for_each_call(mcp_server):
    source, refunds = mcp_server
    with LiveTools([source]) as live:
        assert live.call("lookup", {"query": "INV-4471"}).text == "INV-4471, refunded 0 times"
        assert live.call("get_refund", {"invoice": "a"}, approved=True).is_error is False
        with pytest.raises(NeedsApproval):
            live.call("get_refund", {"invoice": "b"})
        assert live.call("search", {"query": "x"}).is_error
    assert refunds == ["a"]


def test_a_server_started_by_a_command_keeps_its_state_between_calls():
    command = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("billing_server.py"))])
    with LiveTools([Source("mcp-command", command)]) as live:
        live.call("get_refund", {"invoice": "a"}, approved=True)
        assert live.call("lookup", {"query": "INV-4471"}).text.endswith("1 times")


def test_python_functions_return_results_errors_and_time_outs(functions):
    with LiveTools([Source("python", f"{functions}:lookup,wait")], {"lookup": False}) as live:
        assert live.find("lookup").spec.parameters["required"] == ["query"]
        assert live.call("lookup", {"query": "a"}).text == '[{"id": "a"}]'
        assert live.call("lookup", {"query": 1}).text == "ValueError: bad input"
        assert live.call("wait", {}, approved=True).text == "Waited."
    impatient = LiveTools([Source("python", f"{functions}:wait")], seconds=0.01)
    with pytest.raises(StudioError, match="may still be running"):
        impatient.call("wait", {"seconds": 600}, approved=True)


def test_a_source_that_cannot_be_reached_says_so(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        closed = Source("mcp-url", f"http://127.0.0.1:{silent.getsockname()[1]}/mcp")
        for source in (closed, Source("mcp-command", str(tmp_path / "gone")), Source("python", f"{tmp_path}/gone.py")):
            with LiveTools([source]) as live, pytest.raises(StudioError, match=r"Cannot (reach|load)"):
                live.find("lookup")


def test_contract_tests_find_the_faults_and_skip_unapproved_writes(mcp_server, load):
    source, refunds = mcp_server
    refund = chat_call("b", "get_refund", '{"invoice": "INV-4471"}')
    load(conversation(calling(chat_call("a"), refund), answering("a"), answering("b", "Refunded.")))

    def statuses(*options):
        done = CliRunner().invoke(contract.app, ["--mcp", source.target, "--json", *options])
        assert done.exit_code == 1
        return {(row["tool"], row["title"]): row["status"] for row in json.loads(done.stdout)["checks"]}

    found = statuses()
    assert {status for (tool, _), status in found.items() if tool == "lookup"} == {"passed"}
    assert found["search", "nothing found is not an error"] == "failed"
    assert {status for (tool, _), status in found.items() if tool == "get_refund"} == {"skipped"}
    assert refunds == []
    assert statuses("--allow", "get_refund")["get_refund", "valid arguments work"] == "passed"
    assert refunds == ["INV-4471"]


def test_written_checks_are_run_and_a_bad_line_is_named(functions):
    text = '{"tool": "lookup", "arguments": {"query": 1}, "expect": "error", "contains": "query"}\r\n\n'
    with LiveTools([Source("python", functions)]) as live:
        [result] = contracts.run_checks(live, contracts.from_lines(text, "checks.jsonl"), lambda check: True)
    assert (result.status, result.reason) == ("failed", "Its error does not mention query.")
    with pytest.raises(StudioError, match=r"checks\.jsonl, line 3: A check has"):
        contracts.from_lines(text + '{"tool": "lookup"}', "checks.jsonl")


def test_on_the_page_each_write_is_approved_by_itself_and_made_once(mcp_server, load, library):
    source, refunds = mcp_server
    load(conversation(calling(chat_call("a", "get_refund", '{"invoice": "A"}')), answering("a", "Refunded.")))
    live_tools.save(library.db, "default", [source])
    page = AppTest.from_string("from studio.ui.replay.live_tools import section\nsection()", default_timeout=60).run()

    def buttons(label):
        return [button for button in page.button if button.label.startswith(label)]

    assert not buttons("Run")
    page.toggle[0].set_value(True).run()
    buttons("Run")[0].click().run()
    assert refunds == []
    buttons("Approve")[0].click().run()
    assert [button.disabled for button in buttons("Approve")] == [True, False, False]
    assert refunds == ["A"]


def test_a_command_keeps_its_backslashes_and_gets_only_the_variables_that_are_named(monkeypatch):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("OTHER", "withheld")
    command = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("billing_server.py"))])
    source = Source("mcp-command", rf'{command} C:\tools\db#1 "C:\Program Files\x"', variables=("REGION",))
    with LiveTools([source]) as live:
        assert live.call("started_with", {}).text == r"C:\tools\db#1 | C:\Program Files\x | north | None"
    monkeypatch.delenv("REGION")
    with pytest.raises(StudioError, match="REGION is not set"):
        LiveTools([source]).find("lookup")
    with pytest.raises(StudioError, match="not closed"):
        Source("mcp-command", 'python "server.py')
