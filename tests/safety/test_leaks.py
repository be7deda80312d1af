"""Keys never reach the database or an export, and a deleted transcript leaves no text behind."""

import json
import sqlite3
import sys
from contextlib import closing, suppress

import pytest
import yaml
import zstandard

from storage import entries, review
from storage.listing import Filter
from storage.packing import decompress
from storage.sqlite.database import Database
from studio.export.formats import SUFFIXES, export
from studio.providers.endpoints import Endpoint
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.replay.experiments.design import Design
from studio.replay.experiments.proposals import propose
from studio.replay.playback.cases import Case
from studio.replay.playback.expectations import Expectation
from studio.replay.suites import suites
from studio.review import sessions, sheet
from tests.importers.sources import sessions as agent_lines
from tests.importers.sources.tracers.spans import span
from tests.strict_server import Fault, Reply, StrictServer

KEY = "opaque7Credential0123456789"  # no pattern would know it for a key
URL = "https://api.example.com/v1/chat/completions"
REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
REPLY = {"id": "r1", "object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": "Hi"}}]}
REFUSAL = {"error": {"message": f"The key {KEY} is not valid."}}
BEARER = {"Authorization": f"Bearer {KEY}"}
SERVER = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.example.com/mcp"}


def everything_in(db_path):
    """The bytes of the files, and every compressed value unpacked."""
    found = [path.read_bytes().decode("latin-1") for path in db_path.parent.glob(f"{db_path.name}*") if path.is_file()]
    with closing(sqlite3.connect(db_path)) as connection:
        for (table,) in connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"
        ).fetchall():
            for value in (value for row in connection.execute(f"SELECT * FROM {table}") for value in row):
                if isinstance(value, bytes):
                    with suppress(zstandard.ZstdError):
                        found.append(decompress(value))
    with closing(Database(db_path)) as db:
        found += [text for group in entries.groups(db) for _, text in entries.load(db, group).entries]
    return "".join(found).lower()


def har(url, headers, status, answer):
    request = {"method": "POST", "url": url, "postData": {"text": json.dumps(REQUEST)}}
    request["headers"] = [{"name": name, "value": value} for name, value in headers.items()]
    response = {"status": status, "content": {"text": json.dumps(answer)}}
    return {"log": {"entries": [{"request": request, "response": response}]}}


def cassette(url, headers, status, answer):
    request = {"method": "POST", "uri": url, "body": json.dumps(REQUEST)}
    request["headers"] = {name: [value] for name, value in headers.items()}
    response = {"status": {"code": status}, "body": {"string": json.dumps(answer)}}
    return yaml.dump({"interactions": [{"request": request, "response": response}]})


def request_log(url, headers, status, answer):
    return {"url": url, "headers": headers, "request": REQUEST, "status": status, "response": answer}


def wrapped_log(url, headers, status, answer):
    request = {"url": url, "headers": headers, "body": REQUEST}
    return {"request": request, "response": {"status_code": status, "body": answer}}


def responses_call(tool):
    reply = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
    response = {"object": "response", "output": [reply], "tools": [tool]}
    return {"request": {"model": "gpt-4o", "input": "Hello", "tools": [tool]}, "response": response}


PLACES = {
    "header": (URL, BEARER),
    "own header": (URL, {"Ocp-Apim-Subscription-Key": KEY}),
    "query": (f"{URL}?api-key={KEY}", {}),
    "password": (URL.replace("//", f"//me:{KEY}@"), {}),
}
CALL = {"request": REQUEST, "response": REPLY}
SPAN_ATTRIBUTES = {
    "input.value": json.dumps(REQUEST | {"api_key": KEY, "extra_headers": BEARER}),
    "output.value": json.dumps(REPLY),
    "llm.invocation_parameters": json.dumps({"model": "gpt-4o", "openai_api_key": KEY}),
    "metadata": json.dumps({"session": KEY}),
    "http.request.header.authorization": KEY,
    "gen_ai.request.api_key": KEY,
    "api_base": f"{URL}?key={KEY}",
}
LOGS = {
    **{
        f"{write.__name__}, {place}, {status}": write(*PLACES[place], status, answer)
        for write in (har, cassette, request_log, wrapped_log)
        for place in PLACES
        for status, answer in ((200, REPLY), (401, REFUSAL))
    },
    "setting": {"request": REQUEST | {"api_key": KEY, "extra_headers": BEARER}, "response": REPLY},
    "setting, refused": {"request": REQUEST | {"api_key": KEY}, "status": 401, "response": REFUSAL},
    "setting, error": {"request": REQUEST | {"extra_headers": BEARER}, "error": f"401: bad key {KEY}"},
    "query setting": {"request": REQUEST | {"extra_query": {"api-key": KEY}}, "response": REPLY},
    "address in an error": {"request": REQUEST, "error": f"401 Client Error for url: {URL}?key={KEY}"},
    "address in metadata": CALL | {"metadata": {"api_base": f"{URL}?key={KEY}"}},
    "password in metadata": CALL | {"metadata": {"proxy": f"http://me:{KEY}@proxy.example.com"}},
    "provider's key": CALL | {"env": {"GEMINI_API_KEY": KEY, "AZURE_OPENAI_API_KEY": KEY, "HF_TOKEN": KEY}},
    "camel case": CALL | {"config": {"apiKey": KEY, "accessToken": KEY, "secretAccessKey": KEY, "password": KEY}},
    "message list": {"messages": [*REQUEST["messages"], REPLY["choices"][0]["message"]], "headers": BEARER},
    "span": [
        span("root", 0, {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"key": KEY})}),
        span("call", 1, {"openinference.span.kind": "LLM", **SPAN_ATTRIBUTES}, "root"),
        span(
            "refused",
            2,
            {"openinference.span.kind": "LLM", **SPAN_ATTRIBUTES},
            "root",
            status={"code": 2, "message": KEY},
        ),
    ],
    "session line": [
        agent_lines.user("u", None, "Hello", toolUseResult={"env": KEY}),
        agent_lines.line(
            "system", "e", "u", subtype="api_error", error={"status": 500, "headers": {"set-cookie": KEY}}
        ),
    ],
    "rollout": [
        agent_lines.meta(1, git={"repository_url": f"https://{KEY}@example.com"}),
        agent_lines.said("user", "Hello"),
    ],
    "message rows": [{"conversation_id": 1, "turn": 0, "api_key": KEY, **REQUEST["messages"][0]}],
    "remote tool": responses_call(SERVER | {"headers": BEARER, "authorization": KEY}),
    "remote tool's address": responses_call(SERVER | {"server_url": f"https://crm.example.com/mcp?api_key={KEY}"}),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_key_in_a_log_is_in_neither_the_database_nor_an_export(name, load, library, db_path):
    [opened] = load(LOGS[name])
    exported = b"".join(chunk for format in SUFFIXES for chunk in export(library, [opened.row.id], format, None))
    stored = everything_in(db_path)
    assert '"hello"' in stored
    assert (KEY.lower() in stored, KEY.encode() in exported) == (False, False)


AGENT = """
import contextlib, openai, sys
for text in ("one", "two"):
    with contextlib.suppress(openai.APIError):
        client = openai.OpenAI(api_key=sys.argv[1], default_query={"key": sys.argv[1]}, max_retries=0)
        client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": text}])
"""


def test_a_key_that_is_recorded_or_replayed_with_is_kept_nowhere(studio, command, db_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", KEY)
    with StrictServer(lambda request: Fault(401, REFUSAL) if request.number % 2 else Reply("Hi")) as server:
        monkeypatch.setattr("tests.strict_server.PATHS", dict.fromkeys(PATHS, "openai-chat"))
        said = studio("record", "--upstream", server.url(), "--", sys.executable, "-c", AGENT, KEY).stderr
        [first, _], _ = command("list", "--json")
        options = ["--base-url", server.url(), "--api-key-env", "TEAM_KEY", "--samples", 2, "--concurrency", 1]
        said += "".join(command("replay", first["id"], "--from", 1, *options, "--yes"))
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {KEY}"] * 4
    said += "".join(command("export", "--keep-keys"))
    assert "is not valid" in said
    assert KEY not in said
    assert KEY.lower() not in everything_in(db_path)


PATHS = ["/v1/chat/completions", f"/v1/chat/completions?key={KEY}"]


def conversation(word):
    call = {
        "id": f"{word}1",
        "type": "function",
        "function": {"name": f"{word}_tool", "arguments": f'{{"q":"{word}"}}'},
    }
    schema = {"type": "object", "properties": {f"{word}_field": {"type": "string"}}}
    return {
        "id": f"{word}-id",
        "task_id": f"{word}-task",
        "model": f"{word}-model",
        "tools": [
            {"type": "function", "function": {"name": f"{word}_tool", "description": word, "parameters": schema}}
        ],
        "messages": [
            {"role": "system", "content": f"{word} rules. " * 200},
            {"role": "user", "content": f"About {word}"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"{word}1", "content": f"Error: {word}"},
            {"role": "assistant", "content": f"{word} it is"},
        ],
    }


def test_a_deleted_transcript_takes_its_replays_suites_edits_and_labels_with_it(load, library, command, db_path):
    word, db = "zanzibar", library.db
    [doomed], [kept] = load(conversation(word), f"{word}.json"), load(conversation("kept"))
    edits = Edits.from_json({"system": f"New {word} rules"})
    edit_sets.save(db, doomed.row, "mine", edits)
    cases = [Case.of(doomed, doomed.run.step("2"), Expectation.call(f"{word}_tool"))]
    suites.save(library, "default", "suite", suites.lines_for(library, cases, edits), cases)
    (path := db_path.with_name("edits.json")).write_text(json.dumps(edits.to_json()))
    with StrictServer([Reply(word, [(f"{word}_tool", {"q": word})])]) as server:
        command("replay", doomed.row.id, "--from", 1, "--edits", path, "--base-url", server.url(), "--yes")
        server.script = [Reply("Fine")]
        both = [*cases, Case.of(kept, kept.run.step("2"), Expectation(no_call=True))]
        design = Design("across", Edits(system="Be brief."), Endpoint(base_url=server.url(), model="other"), 1)
        shared = experiments.submit(library, "default", propose(library, design, both), "both")
        command("resume", shared, "--yes")
    session = sessions.create(db, "hour", ["Ana"], Filter("default"), size=2, overlap=0, seed=1)
    sheet.load(library, session, f"transcript,reviewer,verdict,note,tool\n{doomed.row.id},Ana,fail,{word},{word}_tool")
    assert review.load(db, session.row.id).labels
    assert word in everything_in(db_path)

    command("delete", doomed.row.id)
    assert word not in everything_in(db_path)
    assert [row["id"] for row in command("list", "--json")[0]] == [kept.row.id]
    left, said = command("resume", shared, "--json")
    assert "no longer listed" in said and left["deleted_decisions"] == 1
    assert any("'store'" in change for change in left["changes"])
    assert command("verify", "--json")[0]["ok"]
