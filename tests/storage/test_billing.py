"""One response is billed once whatever holds it, and responses that only share an id are each billed."""

import json

import pytest

from studio.export import formats
from tests.logs import says, user
from tests.studio.intake import logs
from tests.studio.intake.logs import add, pairs, rows

ID = "chatcmpl-AbCdEfGhIjKlMnOpQrStUvWxYz012"
REPLY = "Hello there, how may I help?"


def calls_of(messages, response_id=ID, start=0):
    """All with one id and the same usage."""
    records = pairs(messages, "any", start)
    for record in records:
        record["response"] |= {"id": response_id, "usage": {"prompt_tokens": 1000, "completion_tokens": 5}}
    return records


def span(call, reply, number=1, prompt=None):
    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.response.id": call["response"]["id"],
        "gen_ai.input.messages": messages("user", prompt or call["request"]["messages"][-1]["content"]),
        "gen_ai.usage.input_tokens": call["response"]["usage"]["prompt_tokens"],
        "gen_ai.usage.output_tokens": 5,
    } | ({"gen_ai.output.messages": messages("assistant", reply)} if reply else {})
    ids = {"trace_id": "ab" * 16, "span_id": str(number)}
    return {**ids, "name": "chat", "start_time": logs.iso(number), "attributes": attributes}


def billed(library, project="default", figure="input_tokens"):
    return sum(getattr(row, figure) or 0 for row in rows(library, project))


[CALL] = calls_of([user("Hi"), says(REPLY)])


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [(None, REPLY[:15] + "..."), (None, REPLY[:15]), (None, None), ("[REDACTED]", "[REDACTED]"), ("<TEXT>", "<TEXT>")],
)
def test_a_trace_that_hides_the_text_of_a_logged_response_does_not_bill_it_again(library, prompt, reply):
    for project, order in (("log first", 1), ("trace first", -1)):
        for log in [[CALL], [span(CALL, reply, prompt=prompt)]][::order]:
            add(library, log, project=project)
        assert (len(rows(library, project)), billed(library, project)) == (2, 1000)


@pytest.mark.parametrize("second", [REPLY, "Hello…", "__REDACTED__", None])
def test_two_spans_of_one_response_are_billed_once(library, second):
    add(library, [span(CALL, REPLY), span(CALL, second, 2)])
    [row] = rows(library)
    opened = library.open(row.id)
    assert (row.input_tokens, row.output_tokens, row.cost_usd) == (1000, 5, pytest.approx(0.00255))
    assert library.copied(opened) == {opened.run.transcript.decisions[1]}


@pytest.mark.parametrize("response_id", ["msg_1", "chatcmpl-123", ID])
def test_a_server_that_gives_every_response_one_id_is_billed_for_each(library, response_id):
    loop = [user("Start"), says("OK"), *[user("Again"), says("OK")] * 3]
    conversations = {
        "a loop": [loop],
        "other prompts": [[user("One"), says("OK")], [user("Two"), says("OK")]],
        "other replies": [[user("Toss"), says("Heads")], [user("Toss"), says("Tails")]],
    }
    for project, talks in conversations.items():
        files = [calls_of(messages, response_id, 100 * number) for number, messages in enumerate(talks)]
        for file in files:
            add(library, file, project=project)
        made = sum(map(len, files))
        assert billed(library, project) == 1000 * made

    spans = [span(call, "OK", number) for number, call in enumerate(calls_of(loop, response_id), 1)]
    add(library, spans, project="a trace")
    assert billed(library, "a trace") == 4000

    # A trace of one of those calls is still that call.
    add(library, [span(calls_of(loop, response_id)[1], "OK")], project="a loop")
    assert billed(library, "a loop") == 4000


def test_a_response_is_billed_again_when_its_id_turns_out_to_be_reused(library):
    add(library, [CALL], [span(CALL, "Something else.")])
    assert billed(library) == 1000
    add(library, calls_of([user("Other"), says("Words.")], start=100))
    assert billed(library) == 3000


def with_long_ids(lines):
    text = json.dumps(lines).replace('"msg_', '"msg_' + "0" * 20)
    for number in range(1, 5):
        text = text.replace(f'"g{number}"', f'"g{number:030}"')
    return json.loads(text)


def stream_json():
    """One turn of three responses, whose total is in the last line."""
    turns = [logs.stream_json_turn(number) for number in (1, 2, 3)]
    total = {"modelUsage": {"claude-sonnet-4-5": {"inputTokens": 6000, "outputTokens": 30}}}
    return [turns[0][0], *(turn[1] for turn in turns), turns[-1][-1] | total]


@pytest.mark.parametrize(
    ("lines", "start", "stop"),
    [
        (logs.claude_code(), 4, 8),
        (logs.claude_code(), 5, 10),
        (logs.codex(), 6, 16),
        (logs.gemini_cli(), 3, 8),
        (stream_json(), 2, 3),
    ],
    ids=["claude code, cut in a response", "claude code, begun in one", "codex", "gemini cli", "stream-json"],
)
def test_a_part_that_overlaps_a_transcript_without_entries_adds_only_its_own_calls(library, lines, start, stop):
    lines = with_long_ids(lines)
    add(library, lines, project="whole")
    [first] = add(library, lines[:stop], project="first")
    add(library, b"".join(formats.export(library, first.transcript_ids, "bundle", None)).decode())
    alone = billed(library)

    [later] = add(library, lines[start:])

    assert len(rows(library)) == 2
    for figure in ("input_tokens", "output_tokens"):
        assert billed(library, figure=figure) == billed(library, "whole", figure)
    library.delete(later.transcript_ids)
    assert billed(library) == alone
