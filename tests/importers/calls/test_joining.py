import sys

import pytest

from importers.calls.conversations import TIED
from importers.calls.exchange import Exchange, Pool
from importers.calls.joining import join
from importers.wire import WIRES
from storage.gaps import Gap
from storage.model import to_json
from tests.logs import calls, conversation, exchanges, result, says, user
from tests.provider_traffic import APIS, MESSAGES, pairs, request, response


def pair(history, reply, **fields):
    return {"request": {"model": "m", "messages": history}, "response": {"choices": [{"message": reply}]}, **fields}


def said(runs):
    return [[message.text for message in run.messages] for run in runs]


def test_interleaved_conversations_that_differ_only_early_stay_apart(read):
    talks = [[user(name), says("Hello."), user("Thanks"), says("Done."), user("Bye"), says(name)] for name in "abc"]
    steps = [exchanges(talk) for talk in talks]
    runs = read([log[step] for step in range(3) for log in steps])
    assert said(runs) == [[message["content"] for message in talk] for talk in talks]


def test_runs_of_one_prompt_are_told_apart_by_call_id_or_by_conversation_id(read):
    logs = [exchanges([user("Go"), calls("look", n), result("ok", n), says(n)]) for n in "12"]
    assert [texts[-1] for texts in said(read([logs[0][0], logs[1][0], logs[1][1], logs[0][1]]))] == ["1", "2"]

    first = [pair([user("Hi")], says("Hello."), conversation_id=name) for name in "ab"]
    second = pair([user("Hi"), says("Hello."), user("More")], says("Sure."), conversation_id="b")
    assert [len(run.decisions) for run in read([*first, second])] == [1, 2]


def test_of_two_equal_calls_one_is_continued_and_the_tie_is_noted(read):
    first = pair([user("Hi")], says("Hello."))
    runs = read([first, first, pair([user("Hi"), says("Hello."), user("More")], says("Sure."))])
    assert sorted((len(run.decisions), TIED in run.transcript.notes) for run in runs) == [(1, False), (2, True)]


def test_a_common_reply_does_not_pull_in_a_stranger(read):
    ended = exchanges([user("Book it"), says("Which?"), user("Thanks"), says("Done.")])
    stranger = pair([user("Cancel it"), says("Sure?"), user("Thanks"), says("Done."), user("Bye")], says("Bye."))
    assert [len(run.decisions) for run in read([*ended, stranger])] == [2, 1]


def test_a_sliding_window_over_a_loop_keeps_each_call_once_and_says_what_left(read):
    turns = [message for n in "1234" for message in (calls("look", n), result("same", n))]
    log = [pair([user("Go"), *turns[max(0, n - 4) : n]], turns[n]) for n in range(0, 8, 2)]
    [run] = read(log)

    assert [message.raw for message in run.messages] == [user("Go"), *turns[:7]]
    assert [run.request(decision) for decision in run.decisions] == [record["request"] for record in log]
    assert [(event.kind, event.dropped) for event in run.transcript.events] == [("compaction", ((1, 3),))]


def test_a_changing_system_prompt_or_a_rewritten_question_does_not_split_a_conversation(read):
    clocks = [{"role": "system", "content": f"It is {hour}:00."} for hour in (1, 2)]
    log = [
        pair([clocks[0], user("Hi")], says("Yes?")),
        pair([clocks[1], user("Hi"), says("Yes?"), user("?")], says("!")),
    ]
    assert len(read(log)) == 1

    answer = says("The refund policy allows returns within thirty days of the delivery date.")
    log = [pair([user("Sources: ... Refunds?")], answer), pair([user("Refunds?"), answer, user("Why?")], says("Law."))]
    assert len(read(log)) == 1


def test_a_moving_cache_marker_adds_no_message_and_every_request_stays_exact(read):
    marked = {"role": "user", "content": [{"type": "text", "text": "Where is A100?", "cache_control": {"type": "x"}}]}
    first, second = pairs("anthropic")
    first["request"]["messages"] = [marked]
    [run] = read([first, second])

    assert len(run.messages) == 4
    assert [to_json(run.request(d)) for d in run.decisions] == [to_json(p["request"]) for p in (first, second)]


def test_a_conversation_can_switch_provider(read):
    log = [pairs("openai-chat")[0], pairs("anthropic")[1]]
    [run] = read(log)
    assert [run.request(decision) for decision in run.decisions] == [record["request"] for record in log]


def test_history_on_the_server_is_rebuilt_once_across_a_retry_or_named_as_missing(read):
    api = "openai-responses"
    body = {"model": "gpt-4o", "previous_response_id": "r1", "input": MESSAGES[api][2:3]}
    second = {"request": body, "response": response(api, 3)}
    [run] = read([pairs(api)[0], {"request": body, "status": 500}, second])

    assert len(run.messages) == 4 and run.fidelity(run.step(2)) == "recorded"
    assert run.request(run.step(2)) == body
    assert run.request(run.step(2), inline=True)["input"] == MESSAGES[api][:3]
    [alone] = read([second])
    assert alone.gaps(alone.step(1)) == (Gap.HISTORY_ON_SERVER,)


def test_cached_content_on_the_server_is_a_gap(read):
    [run] = read([{**pairs("gemini")[0], "request": {**request("gemini", 1), "cachedContent": "cachedContents/1"}}])
    assert run.gaps(run.step(1)) == (Gap.PROMPT_ON_SERVER,)


def test_joining_takes_no_more_steps_a_call_among_many_conversations_that_open_and_end_alike():
    def steps_a_call(count):
        pool, steps = Pool(), []
        logs = [
            exchanges([user("Hi"), says("Yes?"), *conversation(str(n))[1:], user("Thanks"), says("Bye.")])
            for n in range(count)
        ]
        made = [pool.call(Exchange("openai-chat", **record)) for log in logs for record in log]
        sys.setprofile(lambda *_: steps.append(None))
        joined = join(made)
        sys.setprofile(None)
        assert len(made) - len(joined.predecessors) == count
        return len(steps) / len(made)

    assert steps_a_call(400) <= 1.2 * steps_a_call(50)


@pytest.mark.parametrize("history", ["Hi", ["Hi"], ["Hi", user("Ho")], {"parts": [{"text": "Hi"}]}, 7])
@pytest.mark.parametrize("api", APIS)
def test_a_history_of_any_shape_comes_back_as_it_was_sent(api, history, read):
    record = pairs(api)[0]
    record["request"][WIRES[api].HISTORY] = history
    [run] = read([record])
    assert run.request(run.step(1)) == record["request"]


def test_a_responses_call_sent_back_under_its_item_id_continues_its_conversation(read):
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "look", "arguments": "{}"}
    back = [{**call, "call_id": "fc_1"}, {"type": "function_call_output", "call_id": "fc_1", "output": "ok"}]
    logs = [([user("Go")], call), ([user("Go"), *back], says("Done."))]
    [run] = read([{"request": {"model": "m", "input": sent}, "response": {"output": [item]}} for sent, item in logs])
    assert [message.role for message in run.messages] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize(("order", "note"), [([0, 1, 1, 2], "logged twice"), ([0, 2, 1], "sorted")])
def test_a_repeated_or_misplaced_line_does_not_split_its_conversation(order, note, read):
    talk = [user("Go"), calls("look", "1"), result("ok", "1"), says("Done."), user("Bye"), says("Bye.")]
    lines = [
        {**line, "response": {**line["response"], "id": f"r{n}"}, "timestamp": f"2026-01-05T10:00:0{n}Z"}
        for n, line in enumerate(exchanges(talk))
    ]
    [run] = read([lines[n] for n in order])
    assert len(run.decisions) == 3 and note in "".join(read.report.notes)


def test_a_second_choice_is_noted(read):
    line = pair([user("Hi")], says("Hello."))
    line["response"]["choices"].append({"message": says("Good day.")})
    [run] = read([line])
    assert said([run]) == [["Hi", "Hello."]] and "several choices" in "".join(read.report.notes)
