"""One synthetic run, written in each format: a question, a call, its result and an answer."""

import json

import pytest

from importers.files import from_bytes
from importers.values import dig
from studio.intake.ingest import import_files
from tests.importers.sources.sessions import jsonl, rows, saw
from tests.paths import FORMATS

# file: format, reported input tokens, outcome, whether it defines the tool
EXPECTED = {
    "claude-code.jsonl": ("claude-code", 200, None, False),
    "claude-stream-json.jsonl": ("claude-stream-json", 200, None, False),
    "codex.jsonl": ("codex", 200, None, False),
    "gemini-cli.jsonl": ("gemini-cli", 200, None, False),
    "inspect.json": ("inspect", 200, "passed", True),
    "tau-bench.json": ("tau-bench", None, "passed", False),
    "tau2-bench.json": ("tau2-bench", 200, "passed", False),
    "atif.json": ("atif", 200, None, True),
    "swe-agent.traj": ("swe-agent", 200, "failed", False),
    "mini-swe-agent.json": ("mini-swe-agent", 200, "failed", False),
    "openhands.json": ("openhands", 200, "passed", True),
    "openhands-sdk.json": ("openhands", 200, "passed", True),
    "agentdojo.json": ("agentdojo", None, "passed", False),
    "langchain.json": ("langchain", 200, None, False),
    "pydantic-ai.json": ("pydantic-ai", 200, None, False),
    "sharegpt.json": ("sharegpt", None, None, True),
    "vercel-ai.json": ("vercel-ai", None, None, False),
    "nested-messages.jsonl": ("openai-chat", None, "passed", False),
    "messages-column.csv": ("openai-chat", None, "passed", False),
    "message-rows.csv": ("openai-chat", None, None, False),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_format_tells_the_same_story(name, load_runs, library):
    format, tokens, outcome, defines_tool = EXPECTED[name]
    [run] = load_runs((FORMATS / name).read_bytes(), "no-hint")

    [action], [answer], [row] = run.actions, run.answers, rows(library)
    assert (action.call.name, action.arguments, answer.action) == ("get_weather", {"city": "Oslo"}, action)
    assert "4 C, rain" in answer.result.text
    assert saw(run, 2)[-3:] == ["Weather in Oslo?", "get_weather", answer.result.text]
    assert run.messages[run.step(2).reply[0]].text == "It is 4 C."
    assert (run.title, len(run.decisions)) == ("Weather in Oslo?", 2)
    assert (row.format, row.input_tokens, row.outcome) == (format, tokens, outcome)
    assert row.output_tokens == (tokens and 10)
    assert bool(run.setup(run.step(1)).tools) == defines_tool


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("tau2-bench.json", ("simulations", 0, "messages")),
        ("inspect.json", ("samples", 0, "messages")),
        ("agentdojo.json", ("messages",)),
        ("swe-agent.traj", ("history",)),
        ("mini-swe-agent.json", ("messages",)),
    ],
)
def test_a_message_index_is_its_place_in_the_files_own_list(name, path, load_runs):
    log = json.loads((FORMATS / name).read_text())
    [run] = load_runs(log)

    assert "4 C, rain" in json.dumps(dig(log, *path, run.answers[0].message))


@pytest.mark.parametrize(
    "row",
    [
        {"system": "Be brief.", "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}]},
        {"system_prompt": "Be brief.", "messages": [{"role": "user", "content": "Hi"}, {"role": "ai", "content": "?"}]},
    ],
)
def test_a_prompt_beside_the_messages_is_sent_first_and_takes_no_index(row, load_runs):
    [run] = load_runs(row)

    assert [message["content"] for message in run.request(run.step(1))["messages"]] == ["Be brief.", "Hi"]
    assert run.messages[0].text == "Hi"


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".jsonl")])
@pytest.mark.parametrize("bad", ['{"type": "user", "mess', "17"])
def test_a_bad_line_is_reported_and_costs_no_other(name, bad, library):
    lines = (FORMATS / name).read_text().splitlines()
    [report] = import_files(library, [from_bytes(name, "\n".join([lines[0], bad, *lines[1:]]).encode())])

    assert (report.status, report.decisions, report.tool_results) == ("partial", 2, 1)
    assert report.problems[0].startswith(f"{name}, line 2: ")


@pytest.mark.parametrize(
    ("lines", "format", "remedy"),
    [
        ([{"type": "thread.started", "thread_id": "t1"}, {"type": "turn.started"}], "codex-exec-json", "rollout-*t1"),
        ([{"type": "start"}, {"type": "start-step"}], "vercel-ai-stream", "onFinish"),
        ([{"type": "result", "subtype": "success", "num_turns": 2}], "claude-stream-json", "stream-json"),
        ([{"kind": "MessageEvent", "source": "user", "llm_message": {}}], "openhands", "its folder"),
        ([{"eval": {"task": "t", "model": "m"}}], "inspect", "--log-samples"),
    ],
)
def test_a_log_that_holds_no_decisions_says_what_to_bring(lines, format, remedy, library):
    [report] = import_files(library, [from_bytes("log", jsonl(lines).encode())])

    assert (report.status, report.format) == ("refused", format)
    assert remedy in report.problems[0]


@pytest.mark.parametrize(
    "value",
    [
        {"type": "system", "content": "Disk full"},
        {"from": "a@example.com", "value": 3},
        {"history": [{"action": "login", "source": "user"}]},
        {"users": [{"role": "admin", "name": "A"}]},
        {"kind": "request", "parts": ["bolt"]},
    ],
)
def test_other_json_is_not_taken_for_a_transcript(value, library):
    [report] = import_files(library, [from_bytes("data.json", json.dumps(value).encode())])

    assert (report.status, report.format) == ("refused", None)
