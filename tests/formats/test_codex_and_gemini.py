from tests.formats.sessions import (
    called,
    counted,
    entry,
    import_together,
    jsonl,
    meta,
    ordered_id,
    prompt,
    said,
    saw,
    turn,
)

PARENT = [meta(1), *turn(2, "one", "1", 100, 100), *turn(3, "two", "2", 110, 210)]
FORK = [meta(4, forked_from_id=ordered_id(1)), *PARENT, *turn(5, "three", "3", 120, 330)]


def test_a_repeated_token_count_is_counted_once(load):
    repeat = [*prompt(3, "two"), counted(100, 100), said("assistant", "2"), counted(110, 210), counted(110, 210)]
    [run] = load(jsonl([meta(1), *turn(2, "one", "1", 100, 100), *repeat]))

    assert [decision.usage.input for decision in run.decisions] == [100, 110]


def test_counts_written_ahead_of_their_responses_go_to_those(load):
    steps = [counted(100, 100), *called("c1", "shell", "ok"), counted(130, 230), said("assistant", "done")]
    [run] = load(jsonl([meta(1), *prompt(2, "go"), *steps]))

    assert [decision.usage.input for decision in run.decisions] == [100, 130]


def test_usage_that_is_logged_after_an_import_updates_the_transcript(library):
    [early], [late] = import_together(library, log=PARENT[:-1]), import_together(library, log=PARENT)

    assert (early.input_tokens, late.input_tokens, late.id) == (100, 210, early.id)


def test_a_fork_alone_has_the_copied_turns_and_marks_where_they_end(load):
    [run] = load(jsonl(FORK))

    assert len(run.decisions) == 3
    assert [(event.kind, event.before) for event in run.transcript.events] == [("fork", 4)]


def test_a_fork_with_its_parent_counts_each_turn_once(library):
    parent, fork = import_together(library, fork=FORK, parent=PARENT)

    assert [(row.decisions, row.input_tokens) for row in (parent, fork)] == [(2, 210), (1, 120)]
    assert saw(library.open(fork.id).run, 1) == ["one", "1", "two", "2", "three"]


def test_a_fork_imported_later_is_billed_only_for_its_own_turns(library):
    import_together(library, parent=PARENT)

    assert [row.input_tokens for row in import_together(library, fork=FORK)] == [210, 120]


def test_unrelated_sessions_that_say_the_same_are_both_billed(library):
    assert [row.input_tokens for row in import_together(library, a=PARENT, b=[meta(9), *PARENT[1:]])] == [210, 210]


def test_a_replacement_history_changes_the_context_and_not_the_conversation(load):
    history = [said("user", "one")["payload"], said("user", "summary")["payload"]]
    [run] = load(jsonl([*PARENT, entry("compacted", replacement_history=history), *turn(4, "three", "3", 50, 260)]))

    assert [message.text for message in run.messages] == ["one", "1", "two", "2", "summary", "three", "3"]
    assert saw(run, 3) == ["one", "summary", "three"]
    assert run.transcript.events[0].dropped == ((1, 4),)


def test_a_rolled_back_turn_becomes_a_branch(load):
    back = entry("event_msg", type="thread_rolled_back", num_turns=1)
    [run] = load(jsonl([*PARENT, back, *turn(4, "three", "3", 50, 260)]))

    assert saw(run, 3) == ["one", "1", "three"]
    assert [decision.thread for decision in run.decisions] == [0, 1, 0]


def test_a_codex_subagent_joins_its_parent_at_the_call_that_names_it(library):
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": ordered_id(1), "agent_nickname": "Scout"}}}
    child = [meta(5, source=spawn), *turn(6, "look around", "seen", 50, 50)]
    start = called("c1", "spawn_agent", f'{{"agent_id": "{ordered_id(5)}"}}')
    parent = [meta(1), *prompt(2, "go"), *start, counted(100, 100), said("assistant", "done"), counted(120, 220)]
    [row] = import_together(library, child=child, parent=parent)
    run = library.open(row.id).run

    assert [run.transcript.threads[d.thread].name for d in run.decisions] == ["main", "Scout", "main"]
    assert (row.input_tokens, saw(run, 2)) == (270, ["look around"])


def test_the_first_rollouts_with_bare_items_import(load):
    items = [said("user", "one")["payload"], said("assistant", "1")["payload"]]
    [run] = load(jsonl([{"id": "old", "instructions": None}, {"record_type": "state"}, *items]))

    assert (run.transcript.source_id, saw(run, 1)) == ("old", ["one"])


HEADER = {"sessionId": "synthetic", "projectHash": "0"}


def gemini(name, kind, text):
    tokens = {"tokens": {"input": 100, "output": 3, "thoughts": 20}} if kind == "gemini" else {}
    return {"id": name, "type": kind, "content": text, **tokens}


CHAT = [gemini("1", "user", "one"), gemini("2", "gemini", "1"), gemini("3", "user", "two"), gemini("4", "gemini", "2")]
LATER = [gemini("8", "user", "three"), gemini("9", "gemini", "3")]


def test_a_gemini_chat_reads_the_same_as_one_object_and_as_lines(load):
    [whole], [lines] = load({**HEADER, "messages": CHAT}), load(jsonl([HEADER, *CHAT]))

    assert whole.messages == lines.messages
    assert [(d.usage.output, d.usage.reasoning) for d in lines.decisions] == [(23, 20), (23, 20)]


def test_a_gemini_rewind_is_a_branch_and_its_snapshot_adds_no_decision(load):
    [run] = load(jsonl([HEADER, *CHAT, {"$rewindTo": "3"}, {"$set": {"messages": CHAT[:2]}}, *LATER]))

    assert [decision.thread for decision in run.decisions] == [0, 1, 0]
    assert saw(run, 3) == ["one", "1", "three"]


def test_a_gemini_compression_keeps_its_canned_reply_out_of_the_decisions(load):
    texts = [("user", "summary"), ("gemini", "Got it."), ("user", "two"), ("gemini", "2")]
    snapshot = [{"id": f"new-{text}", "type": kind, "content": [{"text": text}]} for kind, text in texts]
    [run] = load(jsonl([HEADER, *CHAT, {"$set": {"messages": snapshot}}, *LATER]))

    assert (len(run.decisions), len(run.messages)) == (3, 8)
    assert saw(run, 3) == ["summary", "Got it.", "two", "2", "three"]
    assert [(event.kind, event.dropped) for event in run.transcript.events] == [("compaction", ((0, 2),))]
