"""What real instrumentations do to a call's messages, on synthetic spans."""

import json

import pytest

from importers.files import from_bytes
from storage.gaps import Gap
from studio.intake.ingest import import_files
from tests.importers.sources.tracers.spans import ANSWER, ASK, calling, chat, report_of, result, span, tool

ID = calling(7)["tool_calls"][0]["id"]
USE = {"type": "tool_use", "id": ID, "name": "get_order", "input": {"order": 7}}
THOUGHT = {"type": "thinking", "thinking": "Hmm."}
TRACE = "ab" * 16


def as_text(text):
    return {"role": "assistant", "parts": [{"type": "text", "content": text}]}


def flat(*entries):
    return {f"gen_ai.completion.{n}.{key}": value for n, entry in enumerate(entries) for key, value in entry.items()}


def made(run):
    return [(action.decision and action.decision.number, action.call.name, action.arguments) for action in run.actions]


@pytest.mark.parametrize(
    "reply",
    [
        chat([ASK], as_text(str(calling(7)))),
        chat(
            [ASK],
            as_text(f"Call(arguments='{{\"order\": 7}}', call_id='{ID}', name='get_order', type='function_call')"),
        ),
        chat([ASK], {**calling(7), "content": [{"type": "reasoning", "summary": []}]}),
        chat([ASK], {"role": "assistant", "content": [{**USE, "input": {}, "partial_json": '{"order": 7}'}]}),
        chat(
            [ASK], {"role": "assistant", "content": json.dumps(calling(7)["tool_calls"]), "finish_reason": "tool_calls"}
        ),
        chat([ASK], None) | flat({"role": "unknown", "content": json.dumps([THOUGHT, USE])}),
        chat([ASK], None) | flat({"role": "thinking", "content": "Hmm."}, {**calling(7), "content": '""'}),
    ],
    ids=["printed message", "printed item", "beside reasoning", "streamed", "as content", "no role", "thinking role"],
)
def test_a_call_is_a_call_however_the_emitter_wrote_it(reply, load):
    [opened] = load([span("a", 0, reply)])

    assert made(opened.run) == [(1, "get_order", {"order": 7})]
    assert [(message.role, message.text) for message in opened.run.messages[1:]] == [("assistant", "")]


@pytest.mark.parametrize("text", ['{"name": "get_order", "arguments": {}}', '{"type": "text", "text": "Hi"}', "[1]"])
def test_json_that_the_model_wrote_stays_its_text(text, load):
    [opened] = load([span("a", 0, chat([ASK], as_text(text)))])

    assert (opened.run.messages[1].text, opened.run.actions) == (text, [])


@pytest.mark.parametrize(
    "sent_back",
    [
        f"Message(content=None, role='assistant', tool_calls={calling(7)['tool_calls']})",
        {
            "role": "assistant",
            "content": [f"Block(id='{ID}', input={{'order': 7}}, name='get_order', type='tool_use')"],
        },
    ],
)
def test_an_sdk_object_in_the_history_continues_its_conversation(sent_back, load):
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": ID, "content": "Monday"}]}
    history = [ASK, sent_back, result(7) if isinstance(sent_back, str) else answer]

    [opened] = load([span("a", 0, chat([ASK], calling(7))), span("b", 2, chat(history, ANSWER))])

    assert [message.role for message in opened.run.messages] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize(
    ("logged", "decided"),
    [
        ({"role": "assistant", "content": "Let me look."}, True),
        ({"role": "assistant", "tool_calls": [{"function": {"name": "get_order", "arguments": "{}{}"}}]}, True),
        ({"role": "assistant", "content": "Action: get_order(7)"}, False),
    ],
    ids=["calls dropped", "ids dropped", "read from the text by a framework"],
)
def test_calls_that_a_reply_lost_are_taken_from_the_next_request(logged, decided, load):
    [opened] = load([span("a", 0, chat([ASK], logged)), span("b", 2, chat([ASK, calling(7), result(7)], ANSWER))])

    assert made(opened.run) == [(1 if decided else None, "get_order", {"order": 7})]


def test_a_history_of_text_alone_is_rebuilt_and_partial(load):
    spans = [span("a", 0, chat([ASK], calling(7))), span("t", 2, tool(7, "Monday")), span("b", 4, chat([ASK], ANSWER))]

    [opened] = load(spans)

    assert (len(opened.run.context(opened.run.step(2))), opened.run.gaps(opened.run.step(2))) == (
        3,
        (Gap.ONLY_NEW_INPUT,),
    )


def test_a_history_with_results_and_no_calls_is_partial(load):
    [opened] = load([span("a", 0, chat([ASK, result(7)], ANSWER))])

    assert opened.run.gaps(opened.run.step(1)) == (Gap.CALLS_LOST,)


@pytest.mark.parametrize("inner", [chat([ASK], None, None), chat(None, None), chat([ASK], ANSWER)])
def test_the_span_of_a_stream_is_the_twin_of_one_that_it_overlaps(inner, load):
    [opened] = load([span("a", 0, chat([ASK], ANSWER), end=3), span("b", 1, inner, end=9, name="messages.create")])

    assert (len(opened.run.transcript.decisions), opened.row.input_tokens) == (1, 100)


def test_the_step_that_prepares_a_request_is_no_call(load):
    prepared = span("p", 0, {"openinference.span.kind": "LLM", "output.value": "{}"}, name="OpenAI._prepare_chat")

    [opened] = load([prepared, span("a", 2, chat([ASK], ANSWER))])

    assert len(opened.run.transcript.decisions) == 1


def otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": otlp(item)} for key, item in value.items()]}}
    return {"arrayValue": {"values": list(map(otlp, value))}} if isinstance(value, list) else {"stringValue": value}


def log_records(*events):
    records = [{"traceId": "t1", "spanId": "a", "eventName": name, "body": otlp(body)} for name, body in events]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


@pytest.mark.parametrize(
    "logs",
    [
        log_records(("gen_ai.user.message", ASK), ("gen_ai.choice", {"message": ANSWER})),
        log_records(
            ("gen_ai.user.message", {"content": {"role": "user", "parts": [{"text": ASK["content"]}]}}),
            ("gen_ai.choice", {"content": {"role": "model", "parts": [{"text": ANSWER["content"]}]}}),
        ),
    ],
    ids=["OpenAI's", "Google's"],
)
@pytest.mark.parametrize("layout", ["one object", "two lines", "alone"])
def test_messages_in_log_records_join_their_span(logs, layout, load):
    spans = {"resourceSpans": [{"scopeSpans": [{"spans": [span("a", 0, chat(None, None))]}]}]}

    [opened] = load({"one object": spans | logs, "two lines": [logs, spans], "alone": logs}[layout])

    assert [message.text for message in opened.run.messages] == [ASK["content"], ANSWER["content"]]
    assert opened.row.input_tokens == (None if layout == "alone" else 100)


@pytest.mark.parametrize(
    "blank", [{"events": [{"name": "gen_ai.choice", "attributes": {"content": "<elided>"}}]}, {"output": "{}"}]
)
def test_a_placeholder_is_not_taken_for_the_reply(blank, library):
    attributes = chat(None, None) | {"gcp.vertex.agent.llm_response": blank.get("output")}

    assert "no messages" in report_of(library, [span("a", 0, attributes, **blank)]).problems[0]


def test_a_trace_of_tools_alone_says_what_to_instrument(library):
    assert "Instrument the model's client" in report_of(library, [span("t", 0, tool(7, "Monday"))]).problems[0]


def test_zipkin_has_its_events_as_annotations(load):
    tags = {key: str(value) for key, value in chat([ASK], None).items() if value}
    annotations = [{"timestamp": 1, "value": json.dumps({"gen_ai.choice": {"message": json.dumps(ANSWER)}})}]
    timed = {"timestamp": 1_790_000_000_000_000, "duration": 500_000}

    [opened] = load([{"traceId": TRACE, "id": "a", "name": "chat", **timed, "tags": tags, "annotations": annotations}])

    assert [message.text for message in opened.run.messages] == [ASK["content"], ANSWER["content"]]
    assert (opened.row.input_tokens, opened.run.step(1).seconds) == (100, 0.5)


@pytest.mark.parametrize(("trace", "second_id", "transcripts"), [(TRACE, "b", 1), (TRACE, "a", 2), ("1", "b", 2)])
def test_a_trace_in_two_files_is_one_transcript_unless_its_ids_only_collide(trace, second_id, transcripts, library):
    first = span("a", 0, chat([ASK], calling(7)), trace=trace)
    history = [ASK, calling(7), result(7)] if transcripts == 1 else [{"role": "user", "content": "Another run."}]
    second = span(second_id, 2, chat(history, ANSWER), trace=trace)

    reports = import_files(library, [from_bytes(str(n), json.dumps(s).encode()) for n, s in enumerate((second, first))])

    opened = [library.open(id) for id in {*reports[0].transcript_ids, *reports[1].transcript_ids}]
    assert [one.row.decisions for one in opened] == ([2] if transcripts == 1 else [1, 1])


def test_litellm_spend_logs_have_the_request_apart_and_run_newest_first(load):
    def row(second, history, reply, **fields):
        body = {"model": "gpt-4.1", "messages": history}
        response = {"choices": [{"message": reply}]} if reply else {}
        times = {"startTime": f"2026-01-05T10:00:0{second}Z", "endTime": f"2026-01-05T10:00:0{second + 1}Z"}
        logged = {"messages": {}, "response": response, "proxy_server_request": body, "prompt_tokens": 50}
        return {"call_type": "acompletion", "api_key": "hashed", **times, **logged, **fields}

    history, why = [ASK, calling(7), result(7)], {"error_information": {"error_message": "Slow down."}}

    [opened] = load(
        [row(4, history, ANSWER), row(2, history, None, status="failure", metadata=why), row(0, [ASK], calling(7))]
    )

    assert [call.error for call in opened.run.transcript.decisions] == [None, "Slow down.", None]
    assert (opened.row.input_tokens, opened.run.fidelity(opened.run.step(2))) == (100, "recorded")
