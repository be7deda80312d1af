"""What goes wrong in real traces, on synthetic spans."""

import json

import pytest

from importers.sources.tracers.spans import usage_of
from storage.gaps import Gap
from storage.model import Supplied, ToolSpec, Usage
from tests.importers.sources.tracers.spans import ANSWER, ASK, calling, chat, report_of, result, span, tool


@pytest.mark.parametrize("operation", ["invoke_agent", "chat"])
def test_usage_on_a_span_around_the_calls_is_not_added_to_theirs(operation, load):
    [opened] = load(
        [
            span("all", 0, {**chat([ASK], ANSWER, 250), "gen_ai.operation.name": operation}, end=9),
            span("cycle", 0, {}, "all", end=9),
            span("a", 1, chat([ASK], calling(7), 100), "cycle"),
            span("b", 5, chat([ASK, calling(7), result(7)], ANSWER, 150), "cycle"),
        ]
    )

    assert (opened.row.decisions, opened.row.input_tokens, opened.row.output_tokens) == (2, 250, 20)


@pytest.mark.parametrize("parent", ["outer", None])
def test_two_spans_of_one_call_are_one_decision_with_the_inner_usage_and_either_ones_tools(parent, load):
    outer = span("outer", 0, chat([ASK], ANSWER, 14), end=5, name="ChatOpenAI")

    [opened] = load([span("inner", 1, chat([ASK], ANSWER, 62, tools=None), parent, name="ChatCompletion"), outer])

    [decision] = opened.run.decisions
    assert (decision.usage.input, len(opened.run.setup(decision).tools)) == (62, 1)


def test_equal_samples_drawn_in_parallel_stay_separate_decisions(load):
    [opened] = load([span("a", 0, chat([ASK], ANSWER), end=5), span("b", 1, chat([ASK], ANSWER))])

    assert opened.row.input_tokens == 200


def test_a_sub_agent_under_the_calling_span_is_a_named_thread(load):
    [opened] = load(
        [
            span("a", 0, chat([ASK], calling(7)), end=6),
            span("t", 1, tool(7, "Monday"), "a", end=5),
            span("agent", 1, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}, "t", end=5),
            span("sub", 2, chat([{"role": "user", "content": "Find 7."}], ANSWER), "agent"),
            span("b", 7, chat([ASK, calling(7), result(7)], ANSWER)),
        ]
    )

    threads = opened.run.transcript.threads
    assert [threads[decision.thread].name for decision in opened.run.decisions] == ["main", "clerk", "main"]
    assert len(opened.run.answers) == 1


def flattened(numbers):
    fields = {
        f"gen_ai.prompt.{n}.{key}": value for n in numbers for key, value in (("role", "user"), ("content", f"m{n}"))
    }
    return {"llm.request.type": "chat", "gen_ai.completion.0.content": "ok", **fields}


@pytest.mark.parametrize(
    "cut",
    [
        span("a", 0, chat([ASK], ANSWER), droppedAttributesCount=3),
        span("a", 0, flattened(range(63))),
        span("a", 0, flattened([4, 5])),
        span("a", 0, {**flattened([0]), "input.value": '{"messages": [{"role": "us'}),
    ],
    ids=["counted", "exactly 128", "oldest lost", "value cut"],
)
def test_a_span_that_lost_attributes_is_partial(cut, load):
    [opened] = load([cut])

    [decision] = opened.run.decisions
    assert (opened.run.fidelity(decision), opened.run.gaps(decision)) == ("partial", (Gap.TRACER_DROPPED,))


def test_flattened_messages_are_ordered_by_number(load):
    [opened] = load([span("a", 0, dict(sorted(flattened(range(12)).items())))])

    assert [message.text for message in opened.run.messages] == [*(f"m{n}" for n in range(12)), "ok"]
    assert opened.run.fidelity(opened.run.decisions[0]) == "reconstructed"


def test_missing_tools_are_named_and_can_be_supplied(load):
    spans = [span("a", 0, chat([{"role": "system", "content": "Help."}, ASK], calling(7), tools=None))]

    [bare], [given] = load(spans), load(spans, supplied=Supplied((ToolSpec("get_order"),)))

    assert bare.run.gaps(bare.run.decisions[0]) == (Gap.NO_TOOLS,)
    assert given.run.fidelity(given.run.decisions[0]) == "reconstructed"
    assert given.run.request(given.run.decisions[0])["tools"][0]["function"]["name"] == "get_order"


@pytest.mark.parametrize("role", ["get_order", "assistant"])
def test_results_that_lost_their_role_and_id_are_paired_and_marked_inferred(role, load):
    history = [ASK, calling(7, 8), {"role": role, "content": "Monday"}, {"role": role, "content": "Friday"}]

    [opened] = load([span("a", 0, chat([ASK], calling(7, 8))), span("b", 2, chat(history, ANSWER))])

    pairs = [(a.arguments["order"], a.answer.result.text, a.answer.inferred) for a in opened.run.actions]
    assert pairs == [(7, "Monday", True), (8, "Friday", True)]
    assert opened.run.fidelity(opened.run.decisions[1]) == "partial"


def test_a_result_that_no_model_read_is_kept_and_matched_by_its_arguments(load):
    failed = span("t7", 3, tool(7, None), status={"code": "ERROR", "message": "timed out"})

    [opened] = load([span("a", 0, chat([ASK], calling(7, 8))), span("t8", 2, tool(8, "Friday")), failed])

    results = [(a.answer.result.text, a.answer.result.is_error) for a in opened.run.actions]
    assert results == [("timed out", True), ("Friday", None)]
    assert [cost.rereads for cost in opened.analysis.costs.results] == [0, 0]


def test_the_result_that_the_model_read_wins_over_the_tool_spans(load):
    second = chat([ASK, calling(7), result(7)], ANSWER)

    [opened] = load([span("a", 0, chat([ASK], calling(7))), span("t", 2, tool(7, "{}")), span("b", 4, second)])

    assert [answer.result.text for answer in opened.run.answers] == ["Monday"]


@pytest.mark.parametrize("logged", [None, [result(7)]])
def test_an_input_that_holds_only_what_is_new_is_rebuilt_and_partial(logged, load):
    spans = [span("a", 0, chat([ASK], calling(7))), span("t", 2, tool(7, "Monday")), span("b", 4, chat(logged, ANSWER))]

    [opened] = load(spans)

    second = opened.run.decisions[1]
    assert [message.role for _, message in opened.run.context(second)] == ["user", "assistant", "tool"]
    assert opened.run.gaps(second) == (Gap.ONLY_NEW_INPUT,)


def test_a_reply_that_was_not_logged_is_taken_from_the_next_request(load):
    [opened] = load([span("a", 0, chat([ASK], None)), span("b", 2, chat([ASK, calling(7), result(7)], ANSWER))])

    assert (opened.row.decisions, opened.run.actions[0].decision.number) == (2, 1)


def test_a_call_logged_under_its_item_id_still_continues_its_conversation(load):
    resent = calling(7)
    resent["tool_calls"][0]["id"] = "fc_123"

    [opened] = load([span("a", 0, chat([ASK], calling(7))), span("b", 2, chat([ASK, resent, result(7)], ANSWER))])

    assert len(opened.run.transcript.threads) == 1
    assert opened.run.fidelity(opened.run.decisions[1]) == "reconstructed"


def test_a_prompt_on_the_agents_span_completes_its_calls(load):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.system_instructions": "Be kind."}

    [opened] = load([span("agent", 0, agent), span("a", 0, chat([ASK], ANSWER), "agent")])

    assert (opened.run.messages[0].text, opened.run.fidelity(opened.run.decisions[0])) == ("Be kind.", "reconstructed")


def test_a_failed_call_is_a_step_with_its_error(load):
    [opened] = load([span("a", 0, chat([ASK], None, None), status={"code": 2, "message": "429 slow down"})])

    assert (opened.row.decisions, opened.run.step("f1").error) == (0, "429 slow down")


def test_a_providers_own_body_comes_back_exactly_and_without_credentials(load):
    request = {"max_tokens": 9, "system": "Help.", "model": "claude-haiku-4-5", "messages": [ASK]}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 95, "output_tokens": 3}
    response = {"type": "message", "content": [{"type": "text", "text": "Monday."}], "usage": usage}
    sent = json.dumps({**request, "extra_headers": {"x-api-key": "hidden"}})
    attributes = {"openinference.span.kind": "LLM", "input.value": sent, "output.value": json.dumps(response)}

    [opened] = load([span("a", 0, attributes)])

    [decision] = opened.run.decisions
    rebuilt = opened.run.request(decision)
    assert list(rebuilt.items())[:4] == list(request.items()) and "hidden" not in json.dumps(rebuilt)
    assert (decision.api, decision.usage.input, opened.run.fidelity(decision)) == ("anthropic", 100, "recorded")


def test_results_repeated_by_a_later_trace_are_counted_once(library):
    history = [ASK, calling(7), result(7)]
    later = span("c", 9, chat([*history, ANSWER, ASK], ANSWER), trace="t2")

    report = report_of(library, [later, span("a", 0, chat([ASK], calling(7))), span("b", 2, chat(history, ANSWER))])

    assert (report.transcripts, report.decisions, report.tool_results) == (2, 3, 1)


def test_a_trace_without_content_says_to_turn_capture_on_and_costs_no_other(library):
    report = report_of(library, [span("a", 0, chat(None, None)), span("b", 2, chat([ASK], ANSWER), trace="t2")])

    assert (report.status, report.transcripts) == ("partial", 1)
    assert "trace t1" in report.problems[0] and "content capture" in report.problems[0]


def test_a_trace_with_content_only_on_its_tool_spans_still_shows_its_calls(load):
    [opened] = load([span("a", 0, chat(None, None)), span("t", 2, tool(7, "Monday")), span("b", 4, chat(None, None))])

    [action] = opened.run.actions
    assert (action.arguments, action.answer.result.text, opened.row.input_tokens) == ({"order": 7}, "Monday", 200)
    assert {opened.run.fidelity(decision) for decision in opened.run.decisions} == {"partial"}


def test_spans_that_are_each_others_parents_still_import(load):
    [opened] = load([span("a", 0, chat([ASK], ANSWER), "b"), span("b", 0, {}, "a")])

    assert opened.row.decisions == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"input_tokens": 100, "output_tokens": 10, "cache_read.input_tokens": 40, "total_tokens": 110},
        {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 40}},
        {"input": 60, "input_cache_read": 40, "output": 10, "total": 110},
        {"input": 60, "cache_read_input_tokens": 40, "output": 10},
    ],
)
def test_input_includes_the_cache_exactly_once(fields):
    assert usage_of(fields) == Usage(100, 10, cache_read=40)


def test_a_reply_that_the_framework_rewrote_does_not_start_a_new_thread(load):
    rewritten = [{"role": "assistant", "content": "Calling tools: get_order"}, {"role": "user", "content": "Monday"}]

    [opened] = load([span("a", 0, chat([ASK], calling(7))), span("b", 2, chat([ASK, *rewritten], ANSWER))])

    assert [decision.thread for decision in opened.run.decisions] == [0, 0]


@pytest.mark.parametrize(
    "output",
    [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Monday."}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Monday."}], "stop_reason": "end_turn"},
        {"gen_ai.event.content": json.dumps({"message": {"role": "Assistant", "content": "Monday."}})},
        {"content": {"role": "model", "parts": [{"text": "Monday."}]}},
        {"generations": [[{"text": "Monday."}]]},
        "Monday.",
    ],
)
def test_a_reply_is_read_in_whatever_shape_the_integration_logged_it(output, load):
    [opened] = load([span("a", 0, {**chat([ASK], None), "output.value": output})])

    assert [(message.role, message.text) for message in opened.run.messages[1:]] == [("assistant", "Monday.")]


def test_the_repr_of_an_unread_stream_is_not_taken_for_the_reply(load):
    inner = {**chat([ASK], None), "output.value": "<openai.Stream object at 0x7f00>"}

    [opened] = load([span("outer", 0, chat([ASK], ANSWER), end=5), span("inner", 1, inner, "outer")])

    assert [message.text for message in opened.run.messages[1:]] == [ANSWER["content"]]
