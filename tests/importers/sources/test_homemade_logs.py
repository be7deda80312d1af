"""One synthetic conversation, logged in the ways that teams write by hand."""

import csv
import io
import json

import pytest

from importers.files import from_bytes
from importers.reading import read
from tests.importers.sources.sessions import jsonl

CALL = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"sku":7}'}}
ASK = {"role": "user", "content": "Any left?"}
LOOK = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "3 in Leeds"}
ANSWER = {"role": "assistant", "content": "Three."}
MESSAGES = [ASK, LOOK, RESULT, ANSWER]
SHOWN = ["user: Any left?", 'assistant: stock {"sku":7}', "tool: 3 in Leeds", "assistant: Three."]

USE = {"type": "tool_use", "id": "c1", "name": "stock", "input": {"sku": 7}}
USED = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "3 in Leeds"}]}
PRINTED_CALL = """ToolCall(id='c1', function=Function(arguments='{"sku":7}', name='stock'), type='function')"""
PRINTED_LOOK = f"ChatCompletionMessage(content=None, role='assistant', tool_calls=[{PRINTED_CALL}])"


def request(*messages):
    return {"model": "gpt-4o", "messages": list(messages)}


def response(message, tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 4}
    return {"id": f"chatcmpl-{tokens}", "model": "gpt-4o", "choices": [{"message": message}], "usage": usage}


PAIRS = [(request(ASK), response(LOOK, 11)), (request(ASK, LOOK, RESULT), response(ANSWER, 29))]
CALLS = [{"request": sent, "response": got} for sent, got in PAIRS]


def each_call(write):
    return jsonl(write(sent, got) for sent, got in PAIRS)


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def imported(content):
    reports = []
    text = content if isinstance(content, str) else json.dumps(content)
    return [found.transcript for found in read([from_bytes("log", text.encode())], reports)], reports[0]


def shown(transcript):
    return [
        f"{m.role}: {m.text}" + "".join([f"{c.name} {c.arguments}" for c in m.calls] + [r.text for r in m.results])
        for m in transcript.messages
    ]


def only(content):
    [transcript], report = imported(content)
    assert not report.problems
    return transcript


LOGS_OF_CALLS = {
    "own keys": each_call(lambda sent, got: {"sent": sent, "received": got}),
    "one own key": each_call(lambda sent, got: {"request": sent, "answer": got}),
    "inside a logger's record": jsonl({"level": "info", "message": json.dumps(call)} for call in CALLS),
    "steps of a run that failed": {"error": "Out of time", "output": "Three.", "steps": CALLS},
    "tuples": [list(pair) for pair in PAIRS],
    "messages and completion": each_call(lambda sent, got: {**sent, "completion": got}),
    "chat messages as input": each_call(lambda sent, got: {"input": sent["messages"], "output": got}),
    "message and usage": each_call(
        lambda sent, got: {**sent, "reply": got["choices"][0]["message"], "usage": got["usage"]}
    ),
    "own columns": table(["Prompt", "Raw"], *([json.dumps(s["messages"]), json.dumps(g)] for s, g in PAIRS)),
    "printed bodies": each_call(lambda sent, got: {"request": repr(sent), "response": repr(got)}),
    "printed message sent back": [CALLS[0], {**CALLS[1], "request": request(ASK, PRINTED_LOOK, RESULT)}],
    "printed lines": "".join(f"{call}\n" for call in CALLS),
    "encoded twice": jsonl(map(json.dumps, CALLS)),
    "prefixes": "".join(f"[10:00:01] [INFO] {json.dumps(call)}\n[10:00:02] [INFO] done\n" for call in CALLS),
    "labels": "".join(f"INFO:app:sent: {json.dumps(s, indent=2)}\nINFO:app:got: {g}\n" for s, g in PAIRS),
    "None as the error": [{**call, "error": "None"} for call in CALLS],
}


@pytest.mark.parametrize("log", LOGS_OF_CALLS.values(), ids=LOGS_OF_CALLS)
def test_calls_join_into_one_conversation_with_their_usage(log):
    transcript = only(log)
    assert shown(transcript) == SHOWN
    assert [decision.usage.input for decision in transcript.decisions] == [11, 29]


SECOND_AND_THIRD = {
    "printed message": (PRINTED_LOOK, RESULT),
    "printed call": ({**LOOK, "tool_calls": [PRINTED_CALL]}, RESULT),
    "printed block": (
        {"role": "assistant", "content": ["ToolUseBlock(id='c1', input={'sku': 7}, name='stock', type='tool_use')"]},
        USED,
    ),
    "blocks as JSON": ({"role": "assistant", "content": json.dumps([USE])}, USED),
    "own keys": ({"role": "assistant", "toolCalls": [CALL]}, {"role": "tool", "output": "3 in Leeds"}),
    "result inside its call": (
        {**LOOK, "tool_calls": [{"name": "stock", "args": {"sku": 7}, "result": "3 in Leeds"}]},
    ),
    "two providers": (LOOK, USED),
    "two of OpenAI's APIs": (LOOK, {"type": "function_call_output", "call_id": "c1", "output": "3 in Leeds"}),
}


@pytest.mark.parametrize("middle", SECOND_AND_THIRD.values(), ids=SECOND_AND_THIRD)
@pytest.mark.parametrize("saved", [list, lambda messages: {"history": messages}], ids=["bare", "nested"])
def test_a_call_and_its_result_are_found_however_they_were_written(middle, saved):
    assert shown(only(saved([ASK, *middle, ANSWER]))) == SHOWN


def test_whole_responses_in_a_list_are_replies_with_their_usage():
    transcript = only({"messages": [ASK, PAIRS[0][1], RESULT, PAIRS[1][1]]})
    assert shown(transcript) == SHOWN
    assert [(d.model, d.usage.input) for d in transcript.decisions] == [("gpt-4o", 11), ("gpt-4o", 29)]


def test_a_prompt_beside_messages_and_their_reply_is_the_system_prompt():
    assert only({"system_prompt": "Be brief.", "history": [ASK], "response": "Three."}).system == "Be brief."


def test_a_bare_list_can_have_its_own_key_names():
    assert shown(only([{"sender": "user", "text": "Any left?"}, {"sender": "bot", "text": "Three."}])) == SHOWN[::3]


def test_source_code_is_not_a_text_log():
    assert imported(f"import app\nmessages = {json.dumps(MESSAGES)}\n")[1].status == "refused"


@pytest.mark.parametrize("why", [{"stop_reason": "max_turns"}, {"metadata": {"termination_reason": "max_turns"}}])
def test_a_list_keeps_why_the_run_and_each_reply_stopped(why):
    transcript = only({"messages": [ASK, {**ANSWER, "finish_reason": "length"}], **why})
    assert (transcript.ending, transcript.decisions[0].stop_reason) == ("max_turns", "length")


def test_a_null_does_not_split_a_list():
    assert shown(only([ASK, LOOK, RESULT, None, ANSWER])) == [*SHOWN[:3], "user: ", SHOWN[3]]


def test_search_hits_keep_the_fields_beside_their_text():
    hits = [{"text": "Leeds", "score": 3}]
    assert shown(only([ASK, LOOK, {**RESULT, "content": hits}]))[2] == 'tool: [{"text":"Leeds","score":3}]'


@pytest.mark.parametrize(
    "logged", ["Error code: 429 - slow down", "<openai.Stream object at 0x7f00>", json.dumps(PAIRS[0][1])[:60]]
)
def test_what_was_logged_in_place_of_a_reply_is_not_credited_to_the_model(logged):
    [call] = only({"request": request(ASK), "response": logged}).decisions
    assert logged in call.error


def test_the_right_answer_of_a_data_set_is_not_a_reply():
    assert shown(only({**request(ASK), "answer": "Three.", "expected": ANSWER})) == SHOWN[:1]


def test_a_judges_call_does_not_replace_the_conversation_beside_it():
    transcripts, _ = imported({"history": MESSAGES, "judge_in": request(ASK), "judge_out": response(ANSWER, 5)})
    assert SHOWN in map(shown, transcripts)


@pytest.mark.parametrize("column", ["conversationId", "Ticket"])
def test_rows_of_messages_are_grouped_and_read_from_the_oldest(column):
    rows = [{column: name, "ts": 1_800_000_000 + n, "message": m} for n, m in enumerate(MESSAGES) for name in "ab"]
    transcripts, report = imported(jsonl(reversed(rows)))
    assert list(map(shown, transcripts)) == [SHOWN, SHOWN]
    assert "read backwards" in report.messages[0]


def test_a_cut_line_of_a_text_log_is_named():
    transcripts, report = imported(f"INFO {json.dumps(CALLS[0])}\nINFO {json.dumps(CALLS[1])[:90]}\n")
    assert list(map(shown, transcripts)) == [SHOWN[:2]]
    assert "line 2: Skipped: its value is cut off" in report.problems[0]


def test_a_record_in_another_format_is_named_as_such():
    sharegpt = {"conversations": [{"from": "human", "value": "Hello"}, {"from": "gpt", "value": "Hi"}]}
    transcripts, report = imported(jsonl([sharegpt, {"messages": [ASK, {"role": "assistant", "content": [USE]}]}]))
    assert len(transcripts) == 1
    assert "line 2: Skipped: it holds no messages in the format of the other records" in report.problems[0]
