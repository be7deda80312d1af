"""Which calls belong together, where the ids of a log are reused, missing or given late."""

import json

import pytest

from importers.files import from_bytes
from importers.sources.apis.batches import IMPORTED_APART
from studio.intake.ingest import import_files
from tests.logs import says, user
from tests.paths import FORMATS
from tests.studio.intake import logs
from tests.studio.intake.logs import add, pairs, rows, said, talk

BOTH = ["Al Hello, Al.", "Bea Hello, Bea."]


def batch_file(name, side, folder):
    [call] = pairs([user(name), says(f"Hello, {name}.")], name)
    request = {"url": "/v1/chat/completions", "body": call["request"]}
    row = request if side == "in" else {"response": {"status_code": 200, "body": call["response"]}}
    path = f"{folder.format(name=name, side=side)}{name}-{side}.jsonl"
    return from_bytes(path, json.dumps({"custom_id": "1", **row}).encode())


@pytest.mark.parametrize(
    ("folder", "imports", "expected"),
    [
        ("", "Al-in Al-out Bea-in Bea-out", BOTH),
        ("", "Al-in Bea-out Al-in+Al-out Bea-in+Bea-out", BOTH),
        ("", "Al-in Bea-in+Bea-out", ["Al", "Bea Hello, Bea."]),
        ("", "Al-in+Al-out+Bea-in+Bea-out", ["Al", "Bea", "Hello, Al.", "Hello, Bea."]),
        ("{name}/", "Al-in Bea-out", ["Al", "Hello, Bea."]),
        ("{name}/", "Al-in Bea-out Bea-in Al-out", BOTH),
        ("{name}/", "Al-in+Al-out+Bea-in+Bea-out", BOTH),
        ("{side}/", "Al-in Bea-in Al-in+Al-out Bea-in+Bea-out", BOTH),
    ],
)
def test_batches_that_use_the_same_ids_are_never_crossed(library, folder, imports, expected):
    for names in imports.split():
        import_files(library, [batch_file(*name.split("-"), folder) for name in names.split("+")], "default")
    assert said(library) == expected


def test_a_batch_that_was_imported_in_two_steps_says_so(library):
    for side in ("in", "out"):
        import_files(library, [batch_file("Al", side, "")], "default")
    assert IMPORTED_APART in library.open(rows(library)[0].id).run.transcript.notes


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("early", "late"),
    [
        ({"session_id": "s"}, {"session_id": "s", "user_id": "u"}),
        ({"session_id": "s"}, {}),
        ({}, {"session_id": "s"}),
        ({}, {"user_id": "u"}),
    ],
)
def test_an_id_that_comes_late_or_only_once_does_not_split_a_conversation(library, early, late, together):
    parts = pairs(talk("Al"), "Al", **early)[:2], pairs(talk("Al"), "Al", **late)[2:]
    for part in [parts[0] + parts[1]] if together else parts:
        add(library, part)
    assert [row.decisions for row in rows(library)] == [6]


@pytest.mark.parametrize("field", ["session_id", "chat_id", "user", "customer_id"])
def test_calls_with_no_id_are_no_bridge_between_two_ids(library, field):
    first, middle, *last = pairs(talk("Al"), "Al")
    add(library, [{**first, field: "one"}, middle, *({**record, field: "two"} for record in last)])
    assert sorted(row.decisions for row in rows(library)) == [2, 4]


@pytest.mark.parametrize(("earlier", "transcripts"), [(5, 1), (86_400, 2), (None, 2)])
def test_a_greeting_that_failed_elsewhere_is_not_this_conversations(library, earlier, transcripts):
    failed = {"request": {"model": "other", "messages": [user("Hi")]}, "status": 500, "response": None}
    add(library, [failed | ({"timestamp": logs.iso(-earlier)} if earlier else {})])
    add(library, pairs(talk("Al"), "Al"))
    assert len(rows(library)) == transcripts


def test_a_call_that_was_logged_before_its_reply_is_no_failure_once_it_has_one(library):
    first, second, *_ = pairs(talk("Al"), "Al")
    add(library, [first, {"timestamp": second["timestamp"], "request": second["request"]}])
    add(library, [first, second])
    assert [(row.decisions, row.failed_calls) for row in rows(library)] == [(2, 0)]


def test_calls_that_are_exported_again_with_another_field_count_once(library):
    add(library, pairs(talk("Al"), "Al"))
    add(library, pairs(talk("Al"), "Al", env="production"))
    [row] = rows(library)
    assert (row.decisions, library.open(row.id).run.transcript.metadata["env"]) == (6, "production")


def test_traces_whose_id_is_all_zeros_stay_apart(library):
    for name, start in (("Al", 0), ("Bea", 500)):
        text = json.dumps([logs.otlp_span("0" * 32, *step) for step in logs.steps_of_trace(name, start)])
        add(library, json.loads(text.replace('"spanId": "0', f'"spanId": "{len(name)}')))
    assert len(rows(library)) == 2


def test_spans_with_the_same_ids_and_other_words_are_another_run(library):
    text = json.dumps([logs.otlp_span("ab" * 16, *step) for step in logs.steps_of_trace("Al", 0)])
    add(library, json.loads(text))
    add(library, json.loads(text.replace("I am Al.", "I am Bea.")))
    assert ["I am Bea." in words for words in said(library)] == [False, True]


def test_a_repeated_init_line_is_no_overlap(library):
    lines = [line for number in (1, 2, 3) for line in logs.stream_json_turn(number)]
    for part in (lines[3:7], lines[:4], lines[7:]):
        add(library, part)
    assert said(library) == ["Answer 1. Answer 2. Answer 3."]


def test_a_part_with_no_new_line_can_still_settle_the_order(library):
    lines = (FORMATS / "claude-stream-json.jsonl").read_text("utf-8").splitlines(keepends=True)
    add(library, "".join(lines), project="whole")
    for start, stop in ((5, 7), (0, 3), (3, 5), (2, 4), (4, 6)):
        add(library, "".join(lines[start:stop]))
    assert logs.contents(library, "default") == logs.contents(library, "whole")


def test_a_gemini_part_that_opens_with_a_rewritten_message_joins_its_session(library, corpus):
    with (corpus / "gemini-cli" / "rewind.jsonl").open(encoding="utf-8") as file:
        lines = list(file)
    for part in (lines[:21], lines[21:26], lines[26:]):
        add(library, "".join(part))
    assert [(row.decisions, row.input_tokens) for row in rows(library)] == [(7, 85_372)]
