import pytest

from tests.importers.sources.sessions import (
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


def test_a_repeated_token_count_is_counted_once(load_runs):
    repeat = [*prompt(3, "two"), counted(100, 100), said("assistant", "2"), counted(110, 210), counted(110, 210)]
    [run] = load_runs(jsonl([meta(1), *turn(2, "one", "1", 100, 100), *repeat]))

    assert [decision.usage.input for decision in run.decisions] == [100, 110]


def test_counts_written_ahead_of_their_responses_go_to_those(load_runs):
    steps = [counted(100, 100), *called("c1", "shell", "ok"), counted(130, 230), said("assistant", "done")]
    [run] = load_runs(jsonl([meta(1), *prompt(2, "go"), *steps]))

    assert [decision.usage.input for decision in run.decisions] == [100, 130]


def test_usage_that_is_logged_after_an_import_updates_the_transcript(library):
    [early], [late] = import_together(library, log=PARENT[:-1]), import_together(library, log=PARENT)

    assert (early.input_tokens, late.input_tokens, late.id) == (100, 210, early.id)


def test_a_fork_alone_has_the_copied_turns_and_marks_where_they_end(load_runs):
    [run] = load_runs(jsonl(FORK))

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


def test_a_replacement_history_changes_the_context_and_not_the_conversation(load_runs):
    history = [said("user", "one")["payload"], said("user", "summary")["payload"]]
    [run] = load_runs(
        jsonl([*PARENT, entry("compacted", replacement_history=history), *turn(4, "three", "3", 50, 260)])
    )

    assert [message.text for message in run.messages] == ["one", "1", "two", "2", "summary", "three", "3"]
    assert saw(run, 3) == ["one", "summary", "three"]
    assert run.transcript.events[0].dropped == ((1, 4),)


def test_a_rolled_back_turn_becomes_a_branch(load_runs):
    back = entry("event_msg", type="thread_rolled_back", num_turns=1)
    [run] = load_runs(jsonl([*PARENT, back, *turn(4, "three", "3", 50, 260)]))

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


@pytest.mark.parametrize("state", [[], [{"record_type": "state"}]])
def test_the_first_rollouts_with_bare_items_import(state, load_runs):
    items = [said("user", "one")["payload"], said("assistant", "1")["payload"]]
    [run] = load_runs(jsonl([{"id": "old", "timestamp": "", "instructions": None}, *state, *items]))

    assert (run.transcript.source_id, saw(run, 1)) == ("old", ["one"])


def test_rollouts_joined_in_one_file_keep_their_own_contexts(load_runs):
    runs = load_runs(jsonl([*PARENT, *FORK, meta(7), *turn(8, "anew", "ok", 90, 90)]))

    assert [len(run.decisions) for run in runs] == [2, 1, 1]
    assert saw(runs[2], 1) == ["anew"]


def test_a_later_file_of_a_codex_session_is_kept_and_says_what_it_lacks(library):
    later = [meta(1, history_base={"thread_id": ordered_id(1)}), *turn(4, "three", "3", 120, 330)]
    rows = import_together(library, first=PARENT, later=later)
    run = library.open(rows[1].id).run

    assert [row.decisions for row in rows] == [2, 1]
    assert any("another rollout" in gap for gap in run.gaps(run.step(1)))


@pytest.mark.parametrize(
    "delivery",
    [
        entry("inter_agent_communication", author="/root/scout", recipient="/root", content="Found."),
        entry("response_item", type="agent_message", content=[{"type": "input_text", "text": "Found."}]),
        said("assistant", '{"author":"/root/scout","recipient":"/root","content":"Found.","trigger_turn":true}'),
    ],
)
def test_a_message_from_another_codex_agent_is_context_and_not_a_reply(delivery, load_runs):
    [run] = load_runs(jsonl([*PARENT, delivery, said("assistant", "Thanks."), counted(120, 330)]))
    [*_, (_, heard)] = run.context(run.step(3))

    assert (len(run.decisions), heard.origin) == (3, "another agent")
    assert "Found." in str(heard.raw)


HEADER = {"sessionId": "synthetic", "projectHash": "0"}


def gemini(name, kind, text):
    tokens = {"tokens": {"input": 100, "output": 3, "thoughts": 20}} if kind == "gemini" else {}
    return {"id": name, "type": kind, "content": text, **tokens}


CHAT = [gemini("1", "user", "one"), gemini("2", "gemini", "1"), gemini("3", "user", "two"), gemini("4", "gemini", "2")]
LATER = [gemini("8", "user", "three"), gemini("9", "gemini", "3")]


def test_a_gemini_chat_reads_the_same_as_one_object_and_as_lines(load_runs):
    [whole], [lines] = load_runs({**HEADER, "messages": CHAT}), load_runs(jsonl([HEADER, *CHAT]))

    assert whole.messages == lines.messages
    assert [(d.usage.output, d.usage.reasoning) for d in lines.decisions] == [(23, 20), (23, 20)]


def test_a_gemini_rewind_is_a_branch_and_its_snapshot_adds_no_decision(load_runs):
    [run] = load_runs(jsonl([HEADER, *CHAT, {"$rewindTo": "3"}, {"$set": {"messages": CHAT[:2]}}, *LATER]))

    assert [decision.thread for decision in run.decisions] == [0, 1, 0]
    assert saw(run, 3) == ["one", "1", "three"]


def test_a_gemini_compression_keeps_its_canned_reply_out_of_the_decisions(load_runs):
    texts = [("user", "summary"), ("gemini", "Got it."), ("user", "two"), ("gemini", "2")]
    snapshot = [{"id": f"new-{text}", "type": kind, "content": [{"text": text}]} for kind, text in texts]
    [run] = load_runs(jsonl([HEADER, *CHAT, {"$set": {"messages": snapshot}}, *LATER]))

    assert (len(run.decisions), len(run.messages)) == (3, 8)
    assert saw(run, 3) == ["summary", "Got it.", "two", "2", "three"]
    assert [(event.kind, event.dropped) for event in run.transcript.events] == [("compaction", ((0, 2),))]


def test_a_gemini_patch_rewrites_the_history_as_a_snapshot_does(load_runs):
    added = [
        {"id": "5", "type": "user", "content": [{"text": "summary"}]},
        {"id": "6", "type": "gemini", "content": [{"text": "Got it."}]},
    ]
    patch = {"removeIds": ["1", "2"], "orderIds": ["5", "6", "3", "4"], "updates": [{"id": "3", "content": "tw…"}]}
    [run] = load_runs(jsonl([HEADER, *CHAT, *added, {"$patch": patch}, *LATER]))

    assert len(run.decisions) == 3
    assert [message.text for _, message in run.context(run.step(3))] == ["summary", "Got it.", "tw…", "2", "three"]
    assert [(event.kind, event.dropped) for event in run.transcript.events] == [("compaction", ((0, 2),))]


def test_a_reply_that_gemini_cli_wrote_itself_is_not_a_decision(load_runs):
    canned = {"id": "5", "type": "gemini", "content": [{"text": "Binary received."}]}
    [run] = load_runs(jsonl([HEADER, *CHAT, canned, *LATER]))

    assert (len(run.decisions), saw(run, 3)[-2]) == (3, "Binary received.")


def output(call_id, text):
    return {"functionResponse": {"id": call_id, "name": "read", "response": {"output": text}}}


def calling(*calls):
    return {**gemini("2", "gemini", ""), "toolCalls": [{"name": "read", "args": {}, **call} for call in calls]}


def test_gemini_results_that_are_copied_onto_each_parallel_call_count_once(load_runs):
    both = [output("a", "A"), output("b", "B")]
    [run] = load_runs(
        {**HEADER, "messages": [CHAT[0], calling({"id": "a", "result": both}, {"id": "b", "result": both})]}
    )

    assert [answer.result.call_id for answer in run.answers] == ["a", "b"]


def test_a_gemini_result_shortened_under_a_new_id_is_still_one_result(load_runs):
    call = calling({"id": "a", "result": [output("a", "long")]})
    snapshot = [CHAT[0], call, {"id": "new", "type": "user", "content": [output("a", "short")]}]
    [run] = load_runs(jsonl([HEADER, CHAT[0], call, {"$set": {"messages": snapshot}}, *LATER]))

    assert [answer.result.text for answer in run.answers] == ['{"output":"long"}']
    assert [r.text for _, message in run.context(run.step(2)) for r in message.results] == ['{"output":"short"}']


def test_a_gemini_subagent_joins_the_session_whose_call_names_it(library):
    parent = [HEADER, CHAT[0], calling({"id": "a", "agentId": "scout", "result": [output("a", "A")]}), CHAT[3]]
    child, stray = ([{**HEADER, "sessionId": name, "kind": "subagent"}, *LATER] for name in ("scout", "stray"))
    stray[2] = gemini("7", "gemini", "lost")
    rows = {row.source_id: row for row in import_together(library, child=child, parent=parent, stray=stray)}
    run = library.open(rows["synthetic"].id).run

    assert rows.keys() == {"synthetic", "stray"}
    assert ([decision.thread for decision in run.decisions], saw(run, 2)) == ([0, 1, 0], ["three"])
