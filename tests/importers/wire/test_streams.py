import base64
import gzip
import json
import zlib

import pyarrow
import pytest

from importers.wire.streams import CUT_OFF, assemble
from tests.provider_traffic import APIS, aws_frames, events, response, sse, stream


@pytest.mark.parametrize("index", [1, 3])
@pytest.mark.parametrize("api", APIS)
def test_a_stream_becomes_the_body_that_was_not_streamed(api, index):
    sent = events(api, index)
    for payload in (stream(api, sent), gzip.compress(stream(api, sent)), sent, json.dumps(sent)):
        assert assemble(payload) == (response(api, index), None)


@pytest.mark.parametrize(
    "saved", [lambda s: s.replace("\n", "\r\n"), lambda s: s.replace("\n\n", "\n"), str.splitlines]
)
def test_line_ends_and_lost_blank_lines_change_nothing(saved):
    assert assemble(saved(sse(events("anthropic", 1)))) == (response("anthropic", 1), None)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_was_cut_off_says_so_and_keeps_what_arrived(api):
    sent = events(api, 3)
    arrived = next(n for n, event in enumerate(sent, 1) if "It has " in json.dumps(event))
    body, error = assemble(stream(api, sent[: arrived + 1])[:-9])

    assert error == CUT_OFF
    assert "It has " in json.dumps(body) and "shipped" not in json.dumps(body)


@pytest.mark.parametrize(
    ("api", "failure"),
    [
        ("openai-chat", {"error": {"message": "Overloaded"}}),
        ("openai-responses", {"type": "response.failed", "response": {"error": {"message": "Overloaded"}}}),
        ("anthropic", {"type": "error", "error": {"message": "Overloaded"}}),
        ("gemini", {"error": {"message": "Overloaded"}}),
        ("bedrock", {"throttlingException": {"message": "Overloaded"}}),
    ],
)
def test_a_stream_that_ends_in_an_error_names_it(api, failure):
    assert assemble(stream(api, [*events(api, 3)[:2], failure])).error == "The stream ended in an error: Overloaded"


def _calls(*deltas):
    chunks = [{"choices": [{"delta": {"tool_calls": [delta]}}]} for delta in deltas]
    body, error = assemble(sse(chunks) + "data: [DONE]\n\n")
    assert error is None
    return [tuple(call["function"].values()) for call in body["choices"][0]["message"]["tool_calls"]]


def test_a_name_that_every_delta_repeats_is_not_doubled():
    first = {"index": 0, "id": "0", "function": {"name": "look"}}
    assert _calls(first, {**first, "function": {"name": "look", "arguments": "{}"}}) == [("look", "{}")]


def test_interleaved_calls_are_joined_by_index_and_calls_that_share_one_by_id():
    a, b = ({"index": n, "id": name, "function": {"name": name, "arguments": "{"}} for n, name in enumerate("ab"))
    ends = [{"index": n, "function": {"arguments": f'"n":{n}}}'}} for n in (0, 1)]
    assert _calls(a, b, *ends) == [("a", '{"n":0}'), ("b", '{"n":1}')]
    assert _calls(a, {**b, "index": 0}) == [("a", "{"), ("b", "{")]


def test_thinking_keeps_its_signature_and_a_call_without_arguments_gets_an_empty_object():
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    body, _ = assemble(
        [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
            *(delta(0, thinking="Hm\u2028"), delta(0, thinking="m."), delta(0, signature="abc")),
            {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "input": {}}},
            delta(1, partial_json=""),
        ]
    )
    assert body["content"] == [
        {"type": "thinking", "thinking": "Hm\u2028m.", "signature": "abc"},
        {"type": "tool_use", "input": {}},
    ]


def test_a_last_responses_event_without_output_takes_the_finished_items():
    whole = response("openai-responses", 1)
    done = {"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]}
    last = {"type": "response.completed", "response": {**whole, "output": []}}
    assert assemble([*events("openai-responses", 1)[:-1], done, last]) == (whole, None)


def test_claude_events_inside_bedrock_frames_are_read():
    chunks = [{"chunk": {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}} for e in events("anthropic", 3)]
    assert assemble(aws_frames(chunks)) == (response("anthropic", 3), None)


@pytest.mark.parametrize("payload", [None, "<html>Bad gateway</html>", {"choices": []}, [1, 2]])
def test_what_is_not_a_stream_comes_back_as_it_is(payload):
    assert assemble(payload) == (payload, None)


@pytest.mark.parametrize("codec", ["brotli", "zstd", "deflate"])
def test_a_body_is_unpacked_whatever_its_encoding(codec):
    plain = stream("anthropic", events("anthropic", 1))
    packed = zlib.compress(plain) if codec == "deflate" else pyarrow.compress(plain, codec, asbytes=True)

    assert assemble(packed) == (response("anthropic", 1), None)


@pytest.mark.parametrize("streamed", [False, True])
def test_ollamas_own_api_reads_as_chat(streamed, read):
    def body(text, **end):
        return {"model": "qwen", "message": {"role": "assistant", "content": text}, "done": bool(end), **end}

    counts = {"prompt_eval_count": 30, "eval_count": 2}
    reply = f"{json.dumps(body('He'))}\n{json.dumps(body('llo', **counts))}\n" if streamed else body("Hello", **counts)
    sent = {"model": "qwen", "messages": [{"role": "user", "content": "Hi"}]}
    [run] = read([{"url": "http://localhost:11434/api/chat", "request": sent, "response": reply}])

    assert (run.messages[-1].text, run.step(1).usage.input) == ("Hello", 30)
