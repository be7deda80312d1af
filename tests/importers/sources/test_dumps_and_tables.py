import csv
import io
import json
from datetime import datetime

import pyarrow
import pytest
import zstandard
from pyarrow import parquet

from importers.files import from_bytes
from importers.sources.langchain_messages import to_chat
from studio.intake.ingest import import_files
from tests.importers.sources.sessions import jsonl, saw

QUESTION = 'Is "a;b,c|d" über\nfine?'
CHAT = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "Yes."}]
HEADER = ["id", "team", "reward", "messages"]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def rows_with(write=json.dumps, header=HEADER):
    return [header, ["007", "travel", 1.0, write(CHAT)], ["008", "billing", 0.0, write(CHAT)]]


@pytest.mark.parametrize(
    "content",
    [
        *(table(rows_with(), delimiter=separator) for separator in ",;\t|"),
        table(rows_with()).encode("utf-8-sig"),
        table(rows_with(), delimiter="\t").encode("utf-16"),
        table(rows_with(), quoting=csv.QUOTE_ALL),
        "sep=;\n" + table(rows_with(), delimiter=";").replace("1.0", "1,0"),
        table([["Export: week 3", "", "", ""], [], *rows_with(), ["", "", "", ""]]),
        table(rows_with(repr)),
        table(rows_with(lambda chat: json.dumps(chat, indent=1))),
        table(rows_with(header=[" ID", "team", "Reward ", "Chat Log"])),
        "\n".join("\t".join(map(str, row)) for row in rows_with()),
    ],
    ids=range(13),
)
def test_a_csv_reads_the_same_however_it_was_saved(content, load_runs):
    runs = load_runs(content)

    found = [(r.transcript.source_id, r.transcript.metadata["team"], r.transcript.outcome, saw(r, 1)) for r in runs]
    assert found == [("007", "travel", "passed", [QUESTION]), ("008", "billing", "failed", [QUESTION])]


def test_a_single_column_of_huge_cells_imports(load_runs):
    chat = [{"role": "user", "content": "long, " * 40_000}, CHAT[1]]
    [run] = load_runs(table([["transcript"], [json.dumps(chat)]]))

    assert len(run.messages[0].text) == 240_000


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (table([["1", "a", 1, json.dumps(CHAT)[:40]]]).encode(), "column `messages` are cut off"),
        (table([["1", "a", "b", 1, json.dumps(CHAT)]]).encode(), "5 cells and the header has 4"),
        (table([["1", "é", 1, json.dumps(CHAT)]]).encode("cp1252"), "not UTF-8"),
        (b"1,a,1,\n", "no messages"),
    ],
    ids=["cut", "wide", "encoding", "empty"],
)
def test_a_bad_row_is_named_and_costs_no_other(row, cause, library):
    header, *good = rows_with()
    [report] = import_files(library, [from_bytes("runs.csv", table([header]).encode() + row + table(good).encode())])

    [problem] = report.problems
    assert report.transcripts == 2
    assert problem.startswith("runs.csv, line 2: ") and cause in problem


def test_a_table_without_messages_is_refused_with_its_columns(library):
    [report] = import_files(library, [from_bytes("sales.csv", b"month,total\nMay,3\n")])

    assert report.status == "refused"
    assert "month, total" in report.problems[0]


def test_one_message_per_row_is_grouped_by_conversation_and_put_in_order(load_runs):
    rows = [["a", 2, "assistant", 42], ["b", 1, "user", "Other"], ["a", 1, "user", '{"ask": 1}']]
    first, second = load_runs(table([["Session ID", "turn", "Role", "Content"], *rows]))

    assert [message.text for message in first.messages] == ['{"ask": 1}', "42"]
    assert (first.transcript.source_id, second.title) == ("a", "Other")


def as_parquet(rows):
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("write", [list, json.dumps])
def test_parquet_holds_messages_as_structs_or_as_json(write, load_runs):
    chat = [CHAT[0], {**CHAT[1], "name": "bot"}]
    [run] = load_runs(as_parquet([{"day": datetime(2026, 1, 5), "trajectory": write(chat)}]))

    assert [message.raw for message in run.messages] == chat
    assert run.transcript.metadata == {"day": "2026-01-05T00:00:00"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(as_parquet([{"messages": CHAT}])[:-20], "damaged"), (as_parquet([{"text": "a" * 2**21}] * 40), "unpacks")],
    ids=["cut", "bomb"],
)
def test_a_bad_parquet_file_is_refused(content, cause, library):
    [report] = import_files(library, [from_bytes("runs.parquet", content)])

    assert report.status == "refused"
    assert cause in report.problems[0]


def test_runs_nested_under_a_teams_keys_keep_the_fields_around_them(load_runs):
    runs = [{"id": name, "passed": name == "a", "log": {"turns": json.dumps(CHAT)}} for name in "ab"]
    first, second = load_runs({"id": "nightly", "build": 7, "runs": runs})

    assert first.transcript.metadata == {"outer_id": "nightly", "build": 7, "id": "a", "passed": True}
    assert (second.transcript.source_id, second.transcript.outcome) == ("b", "failed")


@pytest.mark.parametrize(
    ("row", "transcripts"),
    [
        ({"prompt": CHAT[:1], "completion": CHAT[1:]}, 1),
        ({"chosen": CHAT, "rejected": [CHAT[0], {"role": "assistant", "content": "No."}]}, 2),
        ({"steps": [{"state": CHAT[:1]}, {"state": CHAT}]}, 1),
        ({"values": {"messages": [{"type": "human", "content": QUESTION}, {"type": "ai", "content": "Yes."}]}}, 1),
    ],
)
def test_several_lists_in_a_record_are_joined_only_if_they_are_one_conversation(row, transcripts, load_runs):
    assert [saw(run, 1) for run in load_runs(row)] == [[QUESTION]] * transcripts


def test_langchain_messages_read_alike_in_every_form_and_keep_invalid_calls():
    fields = {"content": "", "invalid_tool_calls": [{"id": "c1", "name": "f", "args": "{oops"}]}
    forms = [
        {"lc": 1, "type": "constructor", "id": ["langchain_core", "AIMessageChunk"], "kwargs": fields},
        {"type": "ai", "data": fields},
        {"type": "ai", **fields},
    ]

    assert [to_chat(form)["tool_calls"][0]["function"] for form in forms] == [{"name": "f", "arguments": "{oops"}] * 3


def test_pydantic_ai_sends_only_the_latest_instructions(load_runs):
    def exchange(instructions, text):
        return [
            {"kind": "request", "instructions": instructions, "parts": [{"part_kind": "user-prompt", "content": text}]},
            {"kind": "response", "parts": [{"part_kind": "text", "content": "ok"}]},
        ]

    [run] = load_runs([*exchange("Be brief.", "one"), *exchange("Be kind.", "two")])

    assert (saw(run, 1), saw(run, 2)) == (["Be brief.", "one"], ["Be kind.", "one", "ok", "two"])


@pytest.mark.parametrize("part", [{"part_kind": "retry-prompt"}, {"part_kind": "tool-return", "outcome": "retried"}])
def test_a_pydantic_ai_retry_is_a_failed_result(part, load_runs):
    call = {"tool_name": "f", "tool_call_id": "c1"}
    asked = {"kind": "response", "parts": [{**call, "part_kind": "tool-call", "args": {}}]}
    [run] = load_runs([asked, {"kind": "request", "parts": [{**call, **part, "content": "Give a city."}]}])

    assert run.actions[0].answer.result.is_error


def test_sharegpt_takes_tags_from_the_model_and_not_from_examples_in_the_prompt(load_runs):
    call = '<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'
    turns = [
        ("system", f'See <tools></tools>: <tools>\n{{"name": "f", "parameters": {{}}}}\n</tools> Write {call}'),
        ("user", "Results look like <tool_response>this</tool_response>"),
        ("assistant", f'<think>Hm.</think>{call}<tool_call>{{"name": "g", oops</tool_call>'),
        ("user", "<tool_response>1</tool_response>\n<tool_response>2</tool_response>"),
    ]
    [run] = load_runs(jsonl([{"messages": [{"role": role, "content": text} for role, text in turns]}]))

    assert [(a.call.name, a.arguments, a.answer.result.text) for a in run.actions] == [
        ("f", {"a": 1}, "1"),
        ("g", '{"name": "g", oops', "2"),
    ]
    assert list(run.setup(run.step(1)).by_name) == ["f"]


def test_calls_written_as_turns_with_their_own_role_are_one_reply(load_runs):
    calls = [("tool_call", json.dumps({"name": "get_weather", "arguments": {"city": city}})) for city in "AB"]
    turns = [("user", "Weather?"), *calls, ("tool_response", "rain"), ("tool_response", "sun"), ("assistant", "Mixed.")]
    [run] = load_runs({"messages": [{"role": role, "content": content} for role, content in turns]})

    assert len(run.decisions) == 2
    assert [(a.arguments["city"], a.answer.result.text) for a in run.actions] == [("A", "rain"), ("B", "sun")]


@pytest.mark.parametrize("wrapped", [{"args_json": '{"city": "Oslo"}'}, {"args_dict": {"city": "Oslo"}}])
def test_the_arguments_of_early_pydantic_ai_are_unwrapped(wrapped, load_runs):
    [run] = load_runs(
        [{"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "look", "args": wrapped}]}]
    )

    assert run.actions[0].arguments == {"city": "Oslo"}


LOOK = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
FOUND = {"role": "tool", "tool_call_id": "c1", "content": "found"}


@pytest.mark.parametrize(
    ("called", "answer"),
    [
        ({"tool_calls": json.dumps([LOOK])}, FOUND),
        ({"tool_calls": [{"id": "c1", "name": "look", "args": {"at": 1}}]}, FOUND),
        ({"tool_calls": [{"id": "c1", "function": "look", "arguments": {"at": 1}}]}, FOUND),
        ({"role": "agent", "tool_calls": [LOOK]}, {**FOUND, "role": "ipython"}),
        (
            {"content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "look", "input": {"at": 1}}]},
            {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "output": "found"}]},
        ),
        (
            {"parts": [{"type": "tool_call", "id": "c1", "name": "look", "arguments": {"at": 1}}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "found"}]},
        ),
    ],
    ids=["in a string", "LangChain", "Inspect", "other roles", "Vercel", "OpenTelemetry"],
)
@pytest.mark.parametrize("asked", ["Look.", [{"type": "input_text", "text": "Look."}, {"type": "image"}]])
def test_calls_in_a_frameworks_own_shape_are_not_lost(asked, called, answer, load_runs):
    last = {"role": "assistant", "content": "Done.", "tool_calls": "null"}
    [run] = load_runs({"messages": [{"role": "user", "content": asked}, {"role": "assistant", **called}, answer, last]})

    [action] = run.actions
    assert (action.call.name, action.arguments, action.answer.result.text) == ("look", {"at": 1}, "found")
    assert (saw(run, 2), run.messages[3].text) == (["Look.", "look", "found"], "Done.")


def test_the_items_of_the_agents_sdk_for_javascript_are_paired(load_runs):
    call = {"type": "function_call", "callId": "c1", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_result", "callId": "c1", "output": {"type": "text", "text": "found"}}
    [run] = load_runs([CHAT[0], call, output, CHAT[1]])

    assert (len(run.decisions), run.answers[0].result.text, run.answers[0].inferred) == (2, "found", False)


def test_a_file_packed_with_zstd_reads_like_a_plain_one_unless_it_is_a_bomb(load_runs, library):
    [run] = load_runs(zstandard.compress(jsonl(CHAT).encode()))
    [bomb] = import_files(library, [from_bytes("bomb", zstandard.compress(b" " * 2**20) * 80)])

    assert saw(run, 1) == [QUESTION]
    assert "unpacks to more than" in bomb.problems[0]


def test_a_role_is_read_despite_spaces_and_an_unknown_one_is_named(load_runs):
    messages = [{"role": "Narrator", "content": "Later."}, {"role": "planner", "tool_calls": [LOOK]}, FOUND]
    [run] = load_runs([*messages, {"role": " Assistant ", "content": "Done."}])

    assert [message.role for message in run.messages] == ["user", "assistant", "tool", "assistant"]
    assert ['"Narrator"' in note for note in run.transcript.notes] == [True]
