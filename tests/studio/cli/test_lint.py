import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from storage.model import StudioError
from studio.cli import app
from tests.studio.analysis.lint.builders import lines, run, text, tool
from tests.studio.analysis.lint.test_sound_lists import SUPPORT

TRACK = tool("track_parcel", "Gives the courier's latest scan of one parcel.", code=text("The code on the receipt."))


@pytest.fixture
def lint(tmp_path):
    """Saves each content as a file, and returns the exit status and the findings by rule."""

    def lint(*contents, options=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        done = CliRunner().invoke(app, ["lint", *map(str, paths), "--json", *options], catch_exceptions=False)
        return done.exit_code, {finding["rule"]: finding for finding in json.loads(done.stdout or "[]")}

    return lint


def test_fail_on_gates_at_that_severity_or_worse(lint):
    vague = [tool("get_data", "Gives the courier's latest scan of one parcel.")]
    assert [lint(vague, options=["--fail-on", level])[0] for level in ("error", "warning", "note")] == [0, 1, 1]
    assert lint(vague)[0] == 0
    assert lint(vague, options=["--fail-on", "note", "--ignore", "vague-name"]) == (0, {})
    assert lint(vague, options=["--ignore", "no-such-rule"])[0] == 2


def test_a_file_saved_on_windows_gives_the_same_findings(lint):
    tools = [tool("get_data", "")]
    assert lint("\ufeff" + json.dumps(tools, indent=2).replace("\n", "\r\n")) == lint(tools)


def test_a_file_without_tools_is_refused_with_the_remedy(lint):
    with pytest.raises(StudioError, match=r"no tool definitions.*--tools"):
        lint(run(None))


@pytest.mark.parametrize("history", [{}, {"messages": [{"role": "user", "content": "Hello"}]}])
def test_a_request_body_has_its_prompt_and_temperature_checked(lint, history):
    tools = [{"name": "track_parcel", "description": "Latest scan.", "input_schema": {"type": "object"}}]
    request = {"model": "claude-3-5-haiku", "max_tokens": 9, "temperature": 0.9, "tools": tools, **history}
    _, found = lint({**request, "system": "Only staff may call track_parcel."})
    assert {"permission-in-prompt", "high-temperature"} <= found.keys()


def test_an_anthropic_request_with_openai_keys_is_an_error(lint):
    request = {"model": "claude-sonnet-4-5", "max_tokens": 9, "system": "Be brief.", "tools": [TRACK["function"]]}
    _, found = lint({**request, "messages": [{"role": "user", "content": "Hello"}]})
    assert found["provider-mismatch"]["severity"] == "error"


def test_a_definition_that_a_server_accepted_is_only_a_note(lint):
    request = {"model": "local", "messages": [{"role": "user", "content": "Hi"}], "tools": [tool("parcels.track", "")]}
    response = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}
    assert lint({"request": request, "response": response})[1]["provider-mismatch"]["severity"] == "note"


def test_transcripts_show_the_spellings_of_a_would_be_enum(lint):
    tools = [tool("book_pickup", "Sends a courier to the sender's door.", speed=text("How soon."))]
    runs = [run(None, ("book_pickup", {"speed": s}, "ok")) for s in ("next day", "next day", "Next-Day", "NEXT_DAY")]
    assert "missing-enum" not in lint(tools)[1]
    finding = lint(tools, lines(runs))[1]["missing-enum"]
    assert '"next day" ×2, "Next-Day" ×1 and "NEXT_DAY" ×1' in finding["message"]
    assert finding["transcripts"] == ["1", "2", "3", "4"]


def test_transcripts_show_whether_an_id_ever_had_a_source(lint):
    tools = [tool("open_locker", "Opens the door of a pickup point.", locker_id=text("Which one."))]
    steps = [("open_locker", {"locker_id": f"LK-{number}"}, "ok") for number in (101, 202, 303)]
    guessed = lint(lines(run(tools, step) for step in steps))[1]["unobtainable-id"]
    assert guessed["severity"] == "warning"
    assert "3 of the 3 values" in guessed["message"]
    told = [run(tools, step, ask=f"Open {step[1]['locker_id'].lower()} please") for step in steps]
    assert "unobtainable-id" not in lint(lines(told))[1]
    keyed = [tool("open_locker", "Opens a pickup point.", locker_id=text("LK-101 north, LK-202 south, LK-303 east"))]
    assert "unobtainable-id" not in lint(lines(run(keyed, step) for step in steps))[1]


def test_transcripts_show_tools_that_the_model_mixes_up(lint):
    tools = [TRACK, tool("quote_postage", "The price of sending a box abroad.", country=text("Where to."))]
    assert "confusable-tools" not in lint(tools)[1]
    finding = lint(lines([run(tools, ("track_parcel", {"country": "Peru"}, "Error: no code"))] * 2))[1][
        "confusable-tools"
    ]
    assert (finding["severity"], finding["tools"]) == ("warning", ["quote_postage", "track_parcel"])


def test_transcripts_show_constant_parameters_unused_fields_and_long_results(lint):
    tools = [tool("find_depots", "Depots near a town.", town=text("Which."), lang=text("Language."))]

    def steps(number):
        rows = [{"depot": f"D{number}", "checksum": "9f8e7d6c5b4a"}] * (120 if number == 3 else 1)
        return [("find_depots", {"town": town, "lang": "en"}, rows) for town in (f"Town {number}", f"D{number}")]

    found = lint(lines(run(tools, *steps(number)) for number in range(1, 11)))[1]
    assert 'lang of find_depots was "en" in 20 of 20' in found["needless-optional"]["message"]
    assert "in 10 transcripts: [].checksum." in found["unused-result-field"]["message"]
    assert found["unbounded-result"]["transcripts"] == ["3"]


def test_linting_a_tool_list_loads_no_database_and_no_tokenizer(tmp_path, db_path):
    (path := tmp_path / "tools.json").write_text(json.dumps(SUPPORT))
    command = [sys.executable, "-X", "importtime", "-m", "studio", "lint", path, "--fail-on", "warning"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "0 errors, 0 warnings" in done.stdout
    assert not [name for name in ("sqlalchemy", "tiktoken", "pandas", "streamlit") if name in done.stderr]
    assert not db_path.exists()


def test_the_airline_flight_searches_are_confusable(lint, corpus):
    finding = lint((corpus / "tau-bench" / "airline-tools.json").read_text())[1]["confusable-tools"]
    assert (finding["severity"], finding["tools"]) == ("warning", ["search_direct_flight", "search_onestop_flight"])
