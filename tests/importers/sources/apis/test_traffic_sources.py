import json

import pytest

from importers.files import from_bytes, from_paths
from importers.sources.apis.batches import AMBIGUOUS
from importers.wire.streams import CUT_OFF
from storage.gaps import Gap
from storage.model import Usage, to_json
from studio.intake.ingest import import_files
from tests.paths import FORMATS
from tests.provider_traffic import (
    ANSWER,
    APIS,
    ARGUMENTS,
    MESSAGES,
    RESULT,
    SCHEMA,
    URLS,
    events,
    pairs,
    request,
    response,
    sse,
)

CHAT = "openai-chat"
RECORDINGS = ["vcr-python.yaml", "vcr-ruby.yml", "vcr-langchain.yaml", "polly.har", "request-log-alternating.jsonl"]
LOGS = [*RECORDINGS, *(f"{api}-pairs.jsonl" for api in APIS)]
LISTS = [
    *(f"{api}-{kind}.json" for api in APIS for kind in ("messages", "body")),
    "responses-conversation.json",
    "nemo-gym.jsonl",
]


def assert_is_the_conversation(run):
    [action] = run.actions
    assert (action.call.name, action.arguments) == ("get_order", ARGUMENTS)
    assert RESULT in action.answer.result.text
    assert [decision.step for decision in run.transcript.decisions] == ["d1", "d2"]
    assert [m.role for m in run.messages if m.role != "system"] == ["user", "assistant", "tool", "assistant"]
    assert run.messages[-1].text == ANSWER


@pytest.mark.parametrize("name", LISTS)
def test_a_message_list_reads_the_same_in_every_api(name, load):
    [opened] = load((FORMATS / name).read_bytes())
    assert_is_the_conversation(opened.run)
    assert opened.run.fidelity(opened.run.step(2)) != "recorded"


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_back_its_requests_and_usage_and_no_credential(name, load):
    [opened] = load((FORMATS / name).read_bytes())
    run, last = opened.run, opened.run.step(2)

    assert_is_the_conversation(run)
    assert run.fidelity(last) == "recorded"
    assert to_json(run.request(last)) == to_json(request(last.api, 3))
    assert [(tool.name, tool.parameters) for tool in run.setup(last).tools] == [("get_order", SCHEMA)]
    assert last.usage == Usage(100, 9, cache_read=40)
    assert opened.analysis.costs.total_usd > 0
    assert "synthetic-secret" not in repr(run.transcript)


def _sides():
    return [(request(CHAT, n), response(CHAT, n), events(CHAT, n), f"q{n}") for n in (1, 3)]


SPELLINGS = {
    "strings": lambda q, r, e, n: [{"request": json.dumps(q), "response": json.dumps(r)}],
    "snake case": lambda q, r, e, n: [{"request_body": q, "response_body": r, "status_code": 200}],
    "camel case": lambda q, r, e, n: [{"requestBody": q, "responseBody": sse(e)}],
    "short": lambda q, r, e, n: [{"req": q, "res": r}],
    "chunks": lambda q, r, e, n: [{"request": q, "chunks": e}],
    "input and output": lambda q, r, e, n: [{"input": q, "output": r}],
    "only the message": lambda q, r, e, n: [{"request": q, "response": r["choices"][0]["message"]}],
    "envelopes": lambda q, r, e, n: [
        {"request": {"url": URLS[CHAT], "body": q}, "response": {"status_code": 200, "body_raw": sse(e)}}
    ],
    "bare lines": lambda q, r, e, n: [q, r],
    "keyed lines": lambda q, r, e, n: [{"request": q}, {"response": r}],
    "typed lines": lambda q, r, e, n: [{"event": "llm_request", "data": q}, {"event": "llm_response", "data": r}],
    "flat typed lines": lambda q, r, e, n: [{"type": "request", **q}, {"type": "response", **r}],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_usual_spellings_of_a_request_log_read_alike(spelling, read):
    [run] = read([record for sides in _sides() for record in SPELLINGS[spelling](*sides)])

    assert not read.report.problems
    assert_is_the_conversation(run)
    assert run.fidelity(run.step(2)) == "recorded"
    assert to_json(run.request(run.step(2))) == to_json(request(CHAT, 3))


def test_overlapping_lines_are_paired_by_id_or_else_marked_as_a_guess(read):
    asked = [{"id": api, "request": request(api, 1)} for api in (CHAT, "anthropic")]
    answered = [{"id": api, "response": response(api, 1)} for api in (CHAT, "anthropic")]
    assert [(r.step(1).model, r.gaps(r.step(1))) for r in read(asked + answered)] == [
        ("gpt-4o", ()),
        ("claude-sonnet-4-6", ()),
    ]
    without_ids = read([{"request": request(CHAT, 1)}] * 2 + [{"response": response(CHAT, 1)}])
    assert without_ids[0].gaps(without_ids[0].step(1)) == (Gap.PAIRED_BY_POSITION,)


def test_a_log_that_starts_with_the_newest_call_is_read_backwards(read):
    [run] = read([{**pair, "timestamp": 1_780_000_000 + n} for n, pair in enumerate(pairs(CHAT))][::-1])
    assert_is_the_conversation(run)


def test_a_response_alone_is_a_decision_whose_request_is_missing(read):
    [run] = read([response(CHAT, 3)])
    assert run.gaps(run.step(1)) == (Gap.NO_REQUEST,)


def test_a_log_names_its_conversation_task_and_outcome(read):
    first, last = ({**pair, "conversation_id": "c7", "task_id": "t", "duration_ms": 1500} for pair in pairs(CHAT))
    [run] = read([first, {**last, "outcome": "failed"}])
    transcript = run.transcript
    assert (transcript.source_id, transcript.task, transcript.outcome, run.step(1).seconds) == (
        "c7",
        "t",
        "failed",
        1.5,
    )


def test_failed_calls_are_steps_of_the_conversation_that_retries_them(read):
    first, second = pairs(CHAT)
    refused = {**first, "status": 429, "response": {"error": {"message": "Slow down."}}}
    cut = {**second, "response": sse(events(CHAT, 3)[:2])}
    [run] = read([refused, first, cut, second])

    steps = [(decision.step, decision.error) for decision in run.transcript.decisions]
    assert steps == [("f1", "HTTP 429: Slow down."), ("d1", None), ("f2", CUT_OFF), ("d2", None)]
    assert len(run.answers) == 1


def test_keys_in_headers_addresses_and_errors_are_not_kept(read):
    said = {"error": {"message": "Bad key hunter2hunter2 for /x?api_key=other-secret"}}
    record = {**pairs(CHAT)[0], "status": 401, "response": said, "requestHeaders": {"X-Key": "hunter2hunter2"}}
    [run] = read([{**record, "url": URLS[CHAT] + "?key=url-secret", "cookies": "cookie-secret"}])

    assert run.step("f1").error.startswith("HTTP 401: Bad key [masked")
    assert "hunter2" not in repr(run.transcript) and "-secret" not in repr(run.transcript)


def test_requests_that_are_not_model_calls_are_noted(read):
    others = [
        {"url": "/v1/embeddings", "request": {"model": "e", "input": "x"}, "response": {"data": []}},
        {"url": "/v1/messages/count_tokens", "request": request("anthropic", 1), "response": {"input_tokens": 3}},
        {"url": "/channels/7/messages", "request": {"content": "Hi"}, "response": {"id": "1"}},
    ]
    assert len(read([*others, *pairs(CHAT)])) == 1
    assert read.report.messages == [
        "Left out: 3 requests are not model calls to a known API: /embeddings (1), /count_tokens (1), /messages (1)."
    ]


def test_a_request_that_the_logger_cut_short_is_a_problem_and_costs_only_itself(read):
    assert len(read([*pairs(CHAT), {"url": URLS[CHAT], "request": '{"messages": [{"ro', "response": "{}"}])) == 1
    [problem] = read.report.problems
    assert "line 3" in problem and "cut off" in problem


def test_rows_with_and_without_a_reply_keep_their_ids_and_outcome(read):
    asked = {"id": "a", "messages": MESSAGES[CHAT][:3], "response": ANSWER, "reward": 1}
    plain, answered = read([asked, {"id": "b", "messages": MESSAGES[CHAT]}])

    assert_is_the_conversation(answered)
    assert (answered.transcript.source_id, answered.transcript.outcome, plain.transcript.source_id) == (
        "a",
        "passed",
        "b",
    )


def test_a_conversation_export_that_lists_the_newest_item_first_is_put_in_order(read):
    [run] = read([{"object": "list", "data": MESSAGES["openai-responses"][::-1]}])
    assert_is_the_conversation(run)


@pytest.mark.parametrize(("input_tokens", "is_sum"), [(3000, False), (6000, True)])
def test_the_one_usage_of_a_rollout_is_the_last_call_s_or_the_sum(input_tokens, is_sum, read):
    body = {**request("openai-responses", 1), "instructions": "word " * 2900}
    reply = {"output": MESSAGES["openai-responses"][1:], "usage": {"input_tokens": input_tokens}}
    [run] = read([{"responses_create_params": body, "response": reply}])
    assert (run.transcript.usage if is_sum else run.step(2).usage).input == input_tokens


def test_batch_files_are_joined_on_custom_id_and_priced_as_a_batch(library):
    reports = import_files(library, from_paths(sorted(FORMATS.glob("*-batch-*.jsonl"))))
    opened = {o.row.source_id: o for o in map(library.open, {i for r in reports for i in r.transcript_ids})}

    assert len(opened) == 4
    assert to_json(opened["b"].run.request(opened["b"].run.step(1))) == to_json(request("openai-responses", 3))
    assert opened["b"].run.messages[-1].text == ANSWER
    assert opened["c"].run.step("f1").error == "The synthetic batch expired."
    assert opened["synthetic"].row.cost_usd == pytest.approx((60 * 3 + 40 * 0.3 + 9 * 15) / 2e6)


def test_a_custom_id_that_several_batches_use_joins_nothing(library):
    asked = [{"custom_id": "1", "url": URLS[CHAT], "body": request(CHAT, n)} for n in (1, 3)]
    answered = {"custom_id": "1", "response": {"status_code": 200, "body": response(CHAT, 3)}}
    files = [from_bytes(f"{n}.jsonl", json.dumps(row).encode()) for n, row in enumerate([*asked, answered])]
    ids = {name for report in import_files(library, files) for name in report.transcript_ids}

    assert [AMBIGUOUS in library.open(name).run.transcript.notes for name in ids] == [True] * 3
