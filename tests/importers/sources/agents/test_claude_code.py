import pytest

from importers.files import from_paths
from studio.intake.ingest import import_files
from tests.importers.sources.sessions import assistant, import_together, jsonl, line, result, rows, saw, use, user

ONE_TURN = [user("u1", None, "one"), assistant("a1", "u1", "m1", "1")]
PARALLEL = [
    user("u1", None, "look"),
    assistant("a1", "u1", "m1", use("c1", "Read")),
    assistant("a2", "a1", "m1", use("c2", "Grep")),
    line("progress", "p1", "a2"),
    result("r2", "a2", "c2", "found"),
    result("r1", "a1", "c1", "text"),
    assistant("a3", "r1", "m2", "done"),
]
PARENT = [
    user("u1", None, "delegate"),
    assistant("a1", "u1", "m1", use("c1", "Task", prompt="count files", description="Count")),
    result("r1", "a1", "c1", "21"),
    assistant("a2", "r1", "m2", "21 files"),
]
CHILD = [
    user("s1", None, "count files", isSidechain=True, agentId="ab12cd3"),
    assistant("s2", "s1", "m3", "21", isSidechain=True, agentId="ab12cd3"),
]


@pytest.mark.parametrize("request_id", [{"requestId": "req_1"}, {}])
def test_the_lines_of_a_response_count_once_with_the_last_output_count(request_id, library):
    blocks = [
        assistant("a1", "u1", "m1", "Looking.", output=3, **request_id),
        assistant("a2", "a1", "m1", use("c1", "Read"), output=80, **request_id),
    ]
    [row] = import_together(library, log=[user("u1", None, "go"), *blocks])

    assert (row.decisions, row.input_tokens, row.output_tokens) == (1, 100, 80)


def test_an_output_count_that_cannot_be_right_is_flagged(load_runs):
    [run] = load_runs(jsonl([user("u1", None, "go"), assistant("a1", "u1", "m1", "word " * 200, output=1)]))

    assert any("too low" in note for note in run.transcript.notes)


def test_a_response_copied_into_a_resumed_session_is_billed_once(library):
    later = [user("u2", "a1", "two", sessionId="next"), assistant("a2", "u2", "m2", "2", sessionId="next")]
    first, resumed = import_together(library, first=ONE_TURN, resumed=[*ONE_TURN, *later])

    assert (first.input_tokens, resumed.input_tokens, resumed.decisions, resumed.messages) == (100, 100, 1, 4)


def test_parallel_results_are_all_in_the_context_and_are_no_rewind(load_runs):
    [run] = load_runs(jsonl(PARALLEL))

    assert saw(run, 2) == ["look", "Read+Grep", "found", "text"]
    assert not run.transcript.events


def test_a_rewound_turn_is_a_branch_that_later_decisions_never_saw(load_runs):
    again = [user("u3", "a1", "three"), assistant("a3", "u3", "m3", "3")]
    [run] = load_runs(jsonl([*ONE_TURN, user("u2", "a1", "two"), assistant("a2", "u2", "m2", "2"), *again]))

    assert (saw(run, 2), saw(run, 3)) == (["one", "1", "two"], ["one", "1", "three"])
    assert [run.transcript.threads[d.thread].kind for d in run.decisions] == ["main", "branch", "main"]
    assert [(event.kind, event.dropped) for event in run.transcript.events] == [("rewind", ((2, 4),))]


def test_a_rewind_to_a_parallel_result_keeps_its_siblings(load_runs):
    [run] = load_runs(jsonl([*PARALLEL, user("u2", "r2", "stop"), assistant("a4", "u2", "m3", "ok")]))

    assert saw(run, 3) == ["look", "Read+Grep", "found", "text", "stop"]


def test_editing_the_first_prompt_starts_again(load_runs):
    [run] = load_runs(jsonl([*ONE_TURN, user("u2", None, "uno"), assistant("a2", "u2", "m2", "1!")]))

    assert saw(run, 2) == ["uno"]


@pytest.mark.parametrize("kept", [[], ["1"]])
def test_after_a_compaction_the_model_sees_the_summary_and_what_was_preserved(kept, load_runs):
    about = {"preservedSegment": {"headUuid": "a1", "tailUuid": "a1", "anchorUuid": "s"}} if kept else {}
    boundary = line("system", "b", None, subtype="compact_boundary", logicalParentUuid="a1", compactMetadata=about)
    after = [user("s", "b", "summary", isCompactSummary=True), user("u2", "s", "two"), assistant("a2", "u2", "m2", "2")]
    [run] = load_runs(jsonl([*ONE_TURN, boundary, *after]))

    assert saw(run, 2) == ["summary", *kept, "two"]
    assert run.messages[2].origin == "compaction summary"
    assert [event.kind for event in run.transcript.events] == ["compaction"]


def test_a_lost_line_is_a_gap_and_not_a_rewind(load_runs):
    [run] = load_runs(jsonl([*ONE_TURN, user("u2", "lost", "two"), assistant("a2", "u2", "m2", "2")]))

    assert saw(run, 2) == ["one", "1", "two"]
    assert "Earlier lines of this session are not in the file." in run.gaps(run.step(2))


def test_an_api_error_is_a_failed_call_that_the_model_never_reads(load_runs):
    error = assistant("e", "u1", "x", "API Error: 529", model="<synthetic>", isApiErrorMessage=True)
    [run] = load_runs(jsonl([ONE_TURN[0], error, user("u2", "e", "again"), assistant("a1", "u2", "m1", "1")]))

    assert (run.step("f1").error, saw(run, 1)) == ("API Error: 529", ["one", "again"])


def test_a_session_started_by_a_slash_command_is_named_after_it(load_runs):
    command = user("u1", None, "<command-name>/review</command-name><command-args>42</command-args>")
    other = {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"}
    [run] = load_runs(jsonl([*[other] * 50, command, assistant("a1", "u1", "m1", "ok")]))

    assert (run.title, run.messages[0].origin) == ("/review 42", "slash command")


def test_sessions_written_into_one_file_stay_apart(load_runs):
    other = [user("x1", None, "other", sessionId="s2"), assistant("x2", "x1", "m9", "ok", sessionId="s2")]

    assert [run.title for run in load_runs(jsonl([*ONE_TURN, *other]))] == ["one", "other"]


@pytest.mark.parametrize("logs", [{"child": CHILD, "parent": PARENT}, {"inline": [*PARENT[:2], *CHILD, *PARENT[2:]]}])
def test_a_subagent_is_a_thread_after_the_call_that_started_it(logs, library):
    [row] = import_together(library, **logs)
    run = library.open(row.id).run

    assert [thread.name for thread in run.transcript.threads] == ["main", "Count"]
    assert [decision.thread for decision in run.decisions] == [0, 1, 0]
    assert (saw(run, 2), saw(run, 3)) == (["count files"], ["delegate", "Task", "21"])
    assert row.input_tokens == 300


def test_a_subagent_of_a_subagent_nests_and_a_copied_response_is_not_a_second_decision(library):
    def of(agent, *lines):
        return [{**line, "isSidechain": True, "agentId": agent} for line in lines]

    outer = of(
        "a", CHILD[0], assistant("s2", "s1", "m3", use("c2", "Task", prompt="ls")), result("s3", "s2", "c2", ".")
    )
    inner = of("b", user("t1", None, "ls"), assistant("t2", "t1", "m4", "."))
    aside = of("c", *PARENT, user("q", "a2", "why?"), assistant("a", "q", "m5", "because"))
    [row] = import_together(library, inner=inner, aside=aside, outer=outer, parent=PARENT)
    run = library.open(row.id).run

    assert [decision.response_id for decision in run.decisions] == ["m1", "m3", "m4", "m2", "m5"]
    assert run.transcript.threads[run.step(3).thread].parent == run.step(2).thread
    assert (saw(run, 3), saw(run, 4), row.input_tokens) == (["ls"], ["delegate", "Task", "21"], 500)


def test_a_file_that_grows_line_by_line_stays_one_transcript(library):
    streamed = [*PARALLEL[:2], PARALLEL[5], *PARALLEL[2:5], PARALLEL[6], user("u2", "u1", "rewound")]
    ids = {row.id for size in range(1, 9) for row in import_together(library, log=streamed[:size])}

    [row] = rows(library)
    assert (ids, row.decisions, row.messages) == ({row.id}, 2, 6)


def test_interleaved_subagents_of_a_stream_keep_their_own_contexts_and_the_closing_total_counts(load_runs, library):
    def streamed(session_line, call_id=None):
        return {"type": session_line["type"], "message": session_line["message"], "parent_tool_use_id": call_id}

    totals = {"big": {"inputTokens": 150, "outputTokens": 70}, "small": {"inputTokens": 400, "outputTokens": 30}}
    lines = [
        streamed(assistant("", "", "m1", use("t1", "Task", prompt="left"))),
        streamed(assistant("", "", "m1", use("t2", "Task", prompt="right"))),
        streamed(assistant("", "", "m2", use("c1", "Read")), "t1"),
        streamed(assistant("", "", "m3", use("c2", "Glob")), "t2"),
        streamed(assistant("", "", "m2", use("c3", "Grep")), "t1"),
        streamed(result("", "", "c1", "text"), "t1"),
        streamed(assistant("", "", "m4", "ok"), "t1"),
        {"type": "result", "subtype": "error_max_turns", "modelUsage": totals},
    ]
    [run] = load_runs(jsonl(lines))

    assert (saw(run, 3), saw(run, 4)) == (["right"], ["left", "Read+Grep", "text"])
    assert (run.transcript.ending, run.transcript.events[-1].kind) == ("error_max_turns", "stop")
    assert [(row.input_tokens, row.output_tokens) for row in rows(library)] == [(550, 100)]


@pytest.mark.parametrize(
    ("names", "decisions", "tokens"),
    [
        (["claude-code/long-session.jsonl"], 36, 1_687_656),
        (["claude-code/inline-sidechains-v1.jsonl"], 170, 3_786_648),
        (["claude-code/with-subagent", "claude-code/with-subagent.jsonl"], 12, 328_209),
        (["codex/long-session.jsonl"], 20, 1_094_023),
        (["codex/fork-child.jsonl", "codex/fork-parent.jsonl"], 3, 87_708),
    ],
)
def test_real_sessions_total_each_response_once(names, decisions, tokens, corpus, library):
    import_files(library, from_paths(corpus / name for name in names))

    found = rows(library)
    assert (sum(row.decisions for row in found), sum(row.input_tokens for row in found)) == (decisions, tokens)


def attached(uuid, parent, kind, rendered=None, **fields):
    shown = {"rendered": [{"content": rendered}]} if rendered else {}
    return line("attachment", uuid, parent, attachment={"type": kind, **fields}, **shown)


def test_a_recent_log_gives_its_prompt_its_tools_and_the_wording_of_its_attachments(load_runs):
    search, fetch = ({"name": name, "input_schema": {"type": "object"}} for name in ("ToolSearch", "WebFetch"))
    prompt = ["Be brief.", "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__", "It is Monday."]
    lines = [
        user("u", None, "Fetch it."),
        attached("e", "u", "environment", "<system-reminder>Linux</system-reminder>"),
        attached("p", "e", "prompt_snapshot", systemPrompt=prompt),
        assistant("a", "p", "m1", use("t1", "ToolSearch")),
        attached("q", "a", "prompt_snapshot", systemPrompt=prompt, cliPrefix="Hi.", tools=[{"schema": search}]),
        result("r", "q", "t1", [{"type": "tool_reference", "tool_name": "WebFetch"}]),
        assistant("b", "r", "m2", use("t2", "WebFetch")),
        attached("d", "b", "deferred_tools_record", entries=[fetch]),
    ]
    [run] = load_runs(jsonl(lines))

    first, second = map(run.setup, run.decisions)
    assert first.system == second.system == "Hi.\nBe brief.\nIt is Monday."
    assert (list(first.by_name), list(second.by_name)) == (["ToolSearch"], ["ToolSearch", "WebFetch"])
    assert saw(run, 1) == ["Fetch it.", "<system-reminder>Linux</system-reminder>"]
    assert (run.transcript.events, run.transcript.notes, len(run.gaps(run.step(1)))) == ((), (), 1)
