import json

import pytest

from storage.model import StudioError
from studio.analysis.explain.spending import spending
from studio.web import detail
from studio.web.routes import viewer_payload
from tests.logs import TOOLS, calls, conversation, exchanges, lines, result, says, user


def fetch(opened, address, **options):
    path, _, query = address.partition("?")
    return viewer_payload(opened, path, dict(pair.split("=") for pair in query.split("&") if pair), **options)


def test_the_outline_has_a_row_per_step_and_the_cost_of_each_result(load):
    [opened] = load(conversation())
    rows = fetch(opened, "outline")["rows"]
    assert [(row["step"], row["kind"]) for row in rows] == [
        ("m0", "system"),
        ("m1", "user"),
        ("d1", "call"),
        ("m3", "result"),
        ("d2", "assistant"),
    ]
    tokens = opened.analysis.costs.results[0].tokens
    assert rows[3]["cost"] == f"~{tokens} × 1 = {tokens}"


def test_a_decision_shows_what_is_new_and_what_changed(load):
    log = exchanges(conversation())
    log[1]["request"] = {"model": "gpt-4o", "messages": log[1]["request"]["messages"][1:], "tools": TOOLS * 2}
    [opened] = load(lines(log))
    shown = fetch(opened, "decision/d2")
    assert ([message["index"] for message in shown["fresh"]["messages"]], shown["since"]) == ([2, 3], 1)
    assert shown["changes"] == ["The tools changed.", "1 earlier message left the context."]
    assert json.loads(fetch(opened, "text?of=d2.request")["text"]) == log[1]["request"]


def test_long_texts_and_histories_come_in_pages_with_nothing_cut(load):
    long = "".join(f"{n} " for n in range(130_000))
    chatter = [turn for n in range(40) for turn in (user(f"Q{n}"), says(f"A{n}"))]
    [opened] = load([*chatter, calls("dump"), result(long), says("Done")])

    page = fetch(opened, "message/81")["message"]["parts"][0]
    text = page["text"]
    assert len(text) == detail.PAGE_CHARS
    while "next" in page:
        text += (page := fetch(opened, page["next"]))["text"]
    assert text == long

    first = fetch(opened, "messages/d42/all")
    assert [m["index"] for m in first["messages"] + fetch(opened, first["next"])["messages"]] == list(range(82))


def test_a_long_attachment_of_a_result_comes_in_pages_too(load):
    block = {"type": "search_result", "title": "x" * detail.PAGE_CHARS + "the end"}
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "find", "input": {}}]}
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [block]}]}
    [opened] = load([user("Go"), call, answer])
    [first] = fetch(opened, "message/2")["message"]["parts"][0]["attachments"]
    assert json.loads(first["text"] + fetch(opened, first["next"])["text"]) == block


def test_a_blind_payload_gives_nothing_away(load):
    looping = [user("Go"), *[turn for _ in range(4) for turn in (calls("get_order"), result("Error: no"))]]
    [opened] = load({"messages": looping, "outcome": "failed"})
    assert fetch(opened, "outline")["findings"]
    blind = fetch(opened, "outline", blind=True)
    assert (blind["outcome"], blind["findings"], blind["unchecked"]) == (None, None, {})
    for address in ("suspects", "provenance/d1"):
        with pytest.raises(StudioError):
            fetch(opened, address, blind=True)


@pytest.mark.parametrize(
    "address", ["decision/d9", "message/99", "message/x", "event/0", "text?of=.system", "text", "x"]
)
def test_a_step_that_does_not_exist_is_a_message(load, address):
    [opened] = load(conversation())
    with pytest.raises(StudioError, match=r"no decision|no such"):
        fetch(opened, address)


def test_the_bill_is_split_only_where_usage_was_reported(load):
    log = exchanges(conversation())
    log[1]["response"]["usage"] = {
        "prompt_tokens": 99_800,
        "completion_tokens": 990,
        "prompt_tokens_details": {"cached_tokens": 80_000},
    }
    [reported], [estimated] = load(lines(log)), load({"messages": conversation("B2"), "model": "gpt-4o"}, "b.json")
    bills = [spending(opened.run, opened.analysis.costs, {}).explanation[0] for opened in (reported, estimated)]
    assert bills[0] == "It cost $0.160: $0.100 for cached input, $0.050 for new input, $0.010 for output."
    assert bills[1].startswith("It cost about $")


def test_a_lost_cache_is_named_with_what_it_cost(load):
    log = exchanges([turn for word in "abc" for turn in (user(word), says("Yes"))])
    for call, (sent, cached) in zip(log, [(10_000, 9_000), (11_000, 10_000), (12_000, 0)], strict=True):
        call["response"]["usage"] = {"prompt_tokens": sent, "prompt_tokens_details": {"cached_tokens": cached}}
    [opened] = load(log)
    told = " ".join(spending(opened.run, opened.analysis.costs, {}).explanation)
    assert "lost at decision 3: 10k tokens that it had held were paid for again, which cost $0.01" in told
