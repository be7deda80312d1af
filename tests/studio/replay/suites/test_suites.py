import json
from xml.etree import ElementTree

import pytest

from importers import wire
from importers.files import from_bytes
from importers.sources.tool_definitions import specs_in
from storage.model import StudioError, Supplied
from studio.analysis.statistics import wilson
from studio.providers import REPLAY_APIS
from studio.replay.edits.model import Edits
from studio.replay.experiments import selection
from studio.replay.playback.expectations import Expectation
from studio.replay.suites import suites
from tests.logs import lines, user
from tests.paths import SAMPLES
from tests.strict_server import Fault, Reply, StrictServer, call, say
from tests.studio.replay.shop import TOOLS, cancellation

LABELS = {"Where is A1?": "get_order", "Refunds?": "search_help", "Thanks \x01<b>": None, "Where is B2?": "get_order"}


def model(request):
    said = request.history[-1]["content"]
    if "Where" in said:
        return call(next(iter(request.tools)), order_id="A1" if "A1" in said else 2)
    return say("Welcome \x01<b>")


@pytest.fixture
def suite(tmp_path):
    cases = [{"messages": [user(said)], "tools": TOOLS, "expect": {"tool": tool}} for said, tool in LABELS.items()]
    (path := tmp_path / "suite.jsonl").write_text(lines(cases))
    return path


def test_a_suite_is_scored_with_no_database(suite, command, db_path, tmp_path):
    with StrictServer(model) as server:
        base = ["test", suite, "--base-url", server.url(), "--model", "m", "--yes"]
        output, _ = command(*base, "--json", "--min-accuracy", 0.5, "--junit", tmp_path / "junit.xml")
        printed, refusal = command(*base, "--min-accuracy", 0.8, status=1)
    assert (output["accuracy"], output["invalid_argument_rate"], len(output["cases"])) == (0.5, 0.5, 4)
    assert output["confusion"] == {"get_order": {"get_order": 2}, "search_help": {"none": 1}, "none": {"none": 1}}
    report = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (report.get("tests"), report.get("failures"), len(report.findall("testcase/failure"))) == ("4", "2", 2)
    assert (
        "FAIL  line 2" in printed
        and "line 4: Its call to get_order is invalid" in printed
        and "below the threshold" in refusal
    )
    assert not db_path.exists()


def test_a_rename_keeps_the_labels_and_is_a_new_version(suite, command, tmp_path):
    (edits := tmp_path / "edits.json").write_text(json.dumps({"tools": {"get_order": {"name": "find_order"}}}))
    with StrictServer(model) as server:
        base = ["test", suite, "--base-url", server.url(), "--model", "m", "--json", "--save"]
        before, after = command(*base)[0], command(*base, "--edits", edits)[0]
    assert before["confusion"] == after["confusion"] and before["version"] != after["version"]
    assert "find_order" in server.requests[-1].tools
    assert [each["arms"] for each in command("replays", "--json")[0]] == [{"edited": [2, 4]}, {"control": [2, 4]}]


def test_a_renamed_tool_that_is_wrongly_chosen_goes_by_the_name_in_the_suite(suite, command, tmp_path):
    (edits := tmp_path / "edits.json").write_text(json.dumps({"tools": {"get_order": {"name": "find_order"}}}))
    with StrictServer([call("find_order", order_id="A1")]) as server:
        output, _ = command("test", suite, "--base-url", server.url(), "--model", "m", "--json", "--edits", edits)
    assert [list(row) for row in output["confusion"].values()] == [["get_order"]] * 3


def test_a_case_whose_tool_was_removed_is_not_passed_by_the_tool_that_took_its_name(suite, command, tmp_path):
    swap = {"tools": {"get_order": None, "search_help": {"name": "get_order"}}}
    (edits := tmp_path / "edits.json").write_text(json.dumps(swap))
    with StrictServer([call("get_order", query="A1")]) as server:
        output, said = command("test", suite, "--base-url", server.url(), "--model", "m", "--json", "--edits", edits)
    assert (output["accuracy"], output["confusion"]["get_order"]) == (0.25, {"search_help": 2})
    assert "The wanted get_order is the recorded tool, and not search_help" in said


def test_a_test_stopped_by_the_cap_goes_on_if_it_was_saved_and_else_says_that_it_starts_over(suite, command):
    with StrictServer([Reply("Hello.", usage=(100_000, 0))]) as server:
        base = ["test", suite, "--base-url", server.url(), "--model", "gpt-4o"]
        assert "sends every case again" in command(*base, "--max-cost", 0.3, status=1)[1]
        assert "send the rest" in command(*base, "--max-cost", 0.3, "--save", status=1)[1]
        assert "Resuming" in command(*base, "--save")[1]
    assert len(server.requests) == 1 + 4


@pytest.mark.parametrize("api", REPLAY_APIS)
@pytest.mark.parametrize("shape", [*REPLAY_APIS, "bedrock", "gemini"])
def test_tools_in_any_shape_keep_their_schemas(api, shape):
    written = wire.WIRES[shape].with_tools({}, specs_in(TOOLS))
    line = {"api": api, "messages": "Hi", "tools": written.get("toolConfig", written)["tools"], "expect": None}
    [read] = suites.read(from_bytes("suite.jsonl", json.dumps(line).encode()))
    assert [tool.definition for tool in wire.WIRES[api].tools(read)] == [tool.definition for tool in specs_in(TOOLS)]


@pytest.mark.parametrize(("applied", "label"), [(True, "find_order"), (False, "get_order")])
def test_a_saved_label_is_the_name_that_its_request_offers(library, load, applied, label):
    [opened] = load(cancellation())

    def saved(wanted, edit):
        cases = selection.named(library, [(opened.row.id, "d1")], Expectation.call(wanted))
        return suites.lines_for(library, cases, Edits.from_json({"tools": {"get_order": edit}}), applied=applied)[0]

    assert saved("find_order", {"name": "find_order"})["expect"] == {"tool": label}
    with pytest.raises(StudioError, match="could never pass"):
        saved("get_order" if applied else "find_order", None)


@pytest.mark.parametrize("api", REPLAY_APIS)
def test_a_saved_suite_sends_what_a_replay_sends_on_the_recorded_api(library, load, command, tmp_path, api):
    opened = load((SAMPLES / f"{api}.jsonl").read_text("utf-8"), "runs.jsonl")[0]
    step = opened.run.decisions[-1].step
    saved = suites.lines_for(library, selection.named(library, [(opened.row.id, step)], None), Edits())
    (file := tmp_path / "suite.jsonl").write_bytes(suites.to_file(saved))
    with StrictServer() as server:
        command("replay", opened.row.id, "--from", step, "--base-url", server.url(), "--yes")
        command("test", file, "--base-url", server.url())
    replayed, tested = server.requests
    assert (tested.api, tested.body, server.refused) == (api, replayed.body, [])
    assert saved[0].keys() >= {"messages", "tools", "expect"}


def test_equal_answers_to_different_cases_are_separate_observations_at_temperature_zero(suite, command, tmp_path):
    (edits := tmp_path / "edits.json").write_text(json.dumps({"settings": {"temperature": 0}}))
    with StrictServer([call("get_order", order_id="A1")]) as server:
        options = ["--base-url", server.url(), "--model", "m", "--edits", edits, "--samples", 3]
        output, _ = command("test", suite, *options, "--json")
    assert (output["accuracy"], tuple(output["interval"])) == (0.5, wilson(2, 4))


def test_a_provider_error_fails_the_gate_without_lowering_the_accuracy(suite, command):
    with StrictServer(lambda request: Fault(500) if "Refunds" in str(request.history) else model(request)) as server:
        output, said = command("test", suite, "--base-url", server.url(), "--model", "m", "--json", status=1)
    assert (output["accuracy"], output["errors"]) == (2 / 3, 1) and "1 of 4 got no answer" in said


def test_a_key_is_not_spent_without_consent(suite, command, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", "dummy")
    with StrictServer() as server:
        command("test", suite, "--base-url", server.url(), "--model", "m", "--api-key-env", "GATEWAY_KEY", status=1)
    assert not server.requests


@pytest.mark.parametrize(
    "content",
    [
        b'request,expected_tool\n"Where is A1, please?",get_order\nThanks,\n',
        b"\xef\xbb\xbfRequest;Expected Tool\r\nWhere is A1, please?;Get_order \r\n;\r\n\r\nThanks;None\r\n",
        "Our labels\t\nPrompt\tTool\nWhere is A1, please?\tget_order\nThanks\t\n".encode("utf-16"),
    ],
)
def test_labelled_requests_load_as_spreadsheets_save_them(content):
    read = suites.read(from_bytes("labels.csv", content), Supplied(tuple(specs_in(TOOLS))))
    assert [(line["messages"], line["expect"]["tool"], line["tools"]) for line in read] == [
        ([user("Where is A1, please?")], "get_order", TOOLS),
        ([user("Thanks")], None, TOOLS),
    ]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"messages": [{"role": "user", "content": "Hi"}]}', "needs a request and its label"),
        ('{"messages": [1], "expect": {"tool": null}}', "list of messages"),
        ('{"messages": "Hi", "expect": {"tools": "a"}}', "The label must be"),
        ('{"messages": "Hi", "expect": {"tool": "a"}}', "offers no tools"),
        ('{"messages": "Hi", "tools": ["a"], "expect": {"tool": "a"}}', "must be a tool definition"),
        ('{"messages": ', "line 2"),
        ("[1]", "line 2"),
    ],
)
def test_one_bad_line_refuses_the_suite_and_is_named(second, cause):
    content = '{"messages": "Hi", "expect": {"tool": null}}\n' + second
    with pytest.raises(StudioError, match=cause) as refusal:
        suites.read(from_bytes("suite.jsonl", content.encode()))
    assert "line 2" in str(refusal.value)


def test_a_suite_cannot_name_an_endpoint():
    line = {"messages": "Hi", "expect": {"tool": None}, "base_url": "http://127.0.0.1:9", "api_key_env": "HOME"}
    [read] = suites.read(from_bytes("suite.jsonl", json.dumps(line).encode()))
    assert read.keys() == {"name", "api", "messages", "expect"}


def test_saved_decisions_carry_the_edit_and_go_with_their_transcript(library, load):
    [opened] = load(cancellation())
    cases = selection.named(library, [(opened.row.id, "d4"), (opened.row.id, "d5")], None)
    saved = suites.lines_for(library, cases, Edits.from_json({"tools": {"get_order": {"name": "find_order"}}}))
    for _ in range(2):
        suites.save(library, "default", "orders", saved, cases)
    assert suites.read(from_bytes("orders.jsonl", suites.to_file(saved))) == saved
    assert [case.expect.tool for case in suites.saved_cases(library, "default", "orders")] == ["find_order", None]
    library.delete([opened.row.id])
    assert not suites.saved_cases(library, "default", "orders")
