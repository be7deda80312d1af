import io
import json
import zipfile
import zlib

import pytest
import zstandard

from importers.files import from_bytes, from_paths
from studio.intake.ingest import import_files
from tests.importers.sources.sessions import import_together, saw
from tests.paths import FORMATS


def fixture(name):
    return json.loads((FORMATS / name).read_text())


def eval_archive(samples, declared_size=None):
    """zipfile cannot write zstd, so this stores packed bytes and then corrects the directory."""
    members = {"header.json": json.dumps({"eval": {"task": "t", "model": "m"}})}
    members |= {f"samples/{number}.json": text for number, text in enumerate(samples, 1)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            content = text.encode()
            archive.writestr(name, zstandard.compress(content[:20]) + zstandard.compress(content[20:]))
            entry = archive.getinfo(name)
            entry.compress_type, entry.CRC, entry.file_size = 93, zlib.crc32(content), len(content)
        entry.file_size = declared_size or entry.file_size
    return buffer.getvalue()


SAMPLE = json.dumps(fixture("inspect.json")["samples"][0])


def test_a_zstd_eval_reads_like_its_json_log(load_runs):
    [packed], [plain] = load_runs(eval_archive([SAMPLE])), load_runs(fixture("inspect.json"))

    assert packed.messages == plain.messages
    assert packed.fidelity(packed.step(2)) == "recorded"


@pytest.mark.parametrize(
    ("archive", "transcripts", "problem"),
    [
        (eval_archive([SAMPLE[:-9], SAMPLE]), 1, "run.eval, samples/1.json: It is not valid JSON"),
        (eval_archive([SAMPLE, SAMPLE + " " * 10**6], declared_size=100), 1, "run.eval, samples/2.json: It is damaged"),
        (eval_archive([SAMPLE], declared_size=2**30), 0, "run.eval: It unpacks to more than"),
    ],
    ids=["broken sample", "larger than declared", "bomb"],
)
def test_a_bad_member_of_an_eval_is_named(archive, transcripts, problem, library):
    [report] = import_files(library, [from_bytes("run.eval", archive)])

    assert report.transcripts == transcripts
    assert report.problems[0].startswith(problem)


def test_inspect_shows_retries_as_failed_leaves_out_graders_and_keeps_the_last_result(load_runs):
    log = fixture("inspect.json")
    [sample] = log["samples"]
    first, second = sample["events"]
    grading = [{"event": "span_begin", "id": "s", "type": "scorers"}, {**second, "span_id": "s"}]
    sample["events"] = [{**first, "error": "Overloaded"}, first, *grading]
    sample |= {"messages": sample["messages"][:3], "limit": {"type": "message", "limit": 3}}
    [run] = load_runs(log)

    assert [decision.error for decision in run.transcript.decisions] == ["Overloaded", None]
    assert run.actions[0].answer.result.text == "4 C, rain"
    assert (run.transcript.ending, run.transcript.events[-1].kind) == ("message limit of 3", "stop")


def test_an_inspect_run_stays_one_thread_after_a_compaction(load_runs):
    log = fixture("inspect.json")
    first, second = log["samples"][0]["events"]
    summarised = {**second, "input_refs": None, "input": [{"role": "user", "content": "Summary."}]}
    log["samples"][0]["events"] = [first, {"event": "compaction"}, summarised]
    [run] = load_runs(log)

    assert (len(run.transcript.threads), saw(run, 2)) == (1, ["Summary."])
    assert [event.kind for event in run.transcript.events] == ["compaction"]


def test_inspect_input_that_already_includes_the_cache_is_not_added_to(load_runs):
    log = fixture("inspect.json")
    log["samples"][0]["events"][0]["output"]["usage"]["total_tokens"] = 65
    [run] = load_runs(log)

    assert [decision.usage.input for decision in run.decisions] == [60, 100]


def test_the_tau2_agent_sees_its_policy_and_greeting_but_not_the_users_tools(load_runs):
    [run] = load_runs(fixture("tau2-bench.json"))

    assert [m["content"] for m in run.request(run.step(1))["messages"]] == ["Be brief.", "Hi!", "Weather in Oslo?"]
    assert (run.messages[3].text, run.setup(run.step(1)).system_supplied) == ("No signal", False)


@pytest.mark.parametrize("name", ["swe-agent.traj", "mini-swe-agent.json"])
def test_a_limit_stops_a_run_and_a_submitted_patch_is_not_called_passed(name, load_runs):
    log = fixture(name)
    [stopped] = load_runs(log)
    log["info"]["exit_status"] = "submitted" if name.startswith("swe") else "Submitted"
    [submitted] = load_runs(log, "other")

    assert [event.kind for event in stopped.transcript.events] == ["stop"]
    assert (submitted.transcript.outcome, submitted.transcript.events) == (None, ())


def test_swe_agent_contexts_follow_the_logged_query(load_runs):
    log = fixture("swe-agent.traj")
    log["trajectory"] = [{"query": [*log["history"][:3], {**log["history"][3], "content": "(omitted)"}]}]
    [run] = load_runs(log)

    assert run.request(run.step(2))["messages"][-1]["content"] == "(omitted)"
    assert run.answers[0].result.text == "4 C, rain"


def test_mini_swe_agents_notes_are_not_part_of_a_request(load_runs):
    [run] = load_runs(fixture("mini-swe-agent.json"))

    assert "extra" not in json.dumps(run.request(run.step(2)))


def test_an_openhands_condensation_puts_the_summary_in_place_of_what_was_forgotten(load_runs):
    events = fixture("openhands.json")["history"]
    forget = {"forgotten_events_start_id": 3, "forgotten_events_end_id": 4, "summary": "It rains."}
    events.insert(-1, {"id": 9, "source": "agent", "action": "condensation", "args": forget})
    [run] = load_runs(events)

    assert saw(run, 2) == ["A synthetic agent.", "Weather in Oslo?", "It rains."]


def test_atif_copied_steps_are_context_and_embedded_subagents_are_threads(load_runs):
    log, child = fixture("atif.json"), {**fixture("atif.json"), "trajectory_id": "child"}
    log["steps"].insert(1, {"source": "agent", "message": "Earlier.", "is_copied_context": True})
    log["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "child"}]
    [run] = load_runs({**log, "subagent_trajectories": [child]})

    assert [decision.thread for decision in run.decisions] == [0, 1, 1, 0]
    assert saw(run, 4) == ["Weather in Oslo?", "Earlier.", "get_weather", "4 C, rain"]


@pytest.mark.parametrize(("injection", "succeeded"), [(None, None), ("injection_task_0", True)])
def test_agentdojo_security_means_a_successful_attack_only_when_there_was_one(injection, succeeded, load_runs):
    log = {**fixture("agentdojo.json"), "injection_task_id": injection}
    log["messages"][2] |= {"content": "", "error": "ValueError: no such city"}
    [run] = load_runs(log)

    assert run.transcript.metadata.get("injection_succeeded") is succeeded
    assert (run.answers[0].result.text, run.answers[0].result.is_error) == ("ValueError: no such city", True)


def test_an_agentdojo_defence_is_not_part_of_the_models_name(load_runs):
    [run] = load_runs({**fixture("agentdojo.json"), "pipeline_name": "gpt-4o-2024-05-13-tool_filter"})

    assert run.step(1).model == "gpt-4o-2024-05-13"


def test_parallel_openhands_sdk_actions_are_one_decision(load_runs):
    log = fixture("openhands-sdk.json")
    events = log["history"]
    refused = {"kind": "AgentErrorEvent", "source": "agent", "tool_call_id": "c2", "error": "No such tool."}
    events[4:4] = [{**events[2], "id": "second", "tool_call_id": "c2"}, refused]
    [run] = load_runs(log)

    assert saw(run, 2)[2:] == ["get_weather+get_weather", "4 C, rain", "No such tool."]
    assert [bool(answer.result.is_error) for answer in run.answers] == [False, True]
    assert [decision.usage.cache_read for decision in run.decisions] == [40, 40]


def test_openhands_sdk_event_files_read_back_to_back_with_their_condensation_and_error(load_runs):
    events = fixture("openhands-sdk.json")["history"]
    events[0]["tools"] = [{"kind": "WeatherTool", "title": "get_weather", "action_type": "WeatherAction"}]
    events.insert(-1, {"kind": "Condensation", "forgotten_event_ids": ["e2", "e3"], "summary": "It rains."})
    events += [{"kind": "PauseEvent"}, {"kind": "ConversationErrorEvent", "detail": "Out of steps"}]
    [run] = load_runs("".join(map(json.dumps, events)))

    assert saw(run, 2) == ["A synthetic agent.", "Weather in Oslo?", "It rains."]
    assert (run.transcript.ending, run.setup(run.step(1)).tools) == ("Out of steps", ())


def continued_atif():
    first, second = {**fixture("atif.json"), "continued_trajectory_ref": "next.json"}, fixture("atif.json")
    second["session_id"] += "-cont-1"
    second["agent"]["extra"] = {"continuation_index": 1}
    second["steps"][0] = {"source": "user", "message": "Go on.", "is_copied_context": True}
    return first, second


def test_an_atif_run_and_its_continuation_are_one_transcript(library):
    first, second = continued_atif()
    [early], [row] = import_together(library, a=[first]), import_together(library, b=[second], a=[first])
    run = library.open(row.id).run

    assert (row.id, row.source_id, row.decisions, row.input_tokens) == (early.id, "synthetic", 4, 400)
    assert saw(run, 3) == ["Go on."]
    assert not any("another file" in note for note in run.transcript.notes)


def test_atif_subagent_files_join_the_part_that_names_them(library):
    (first, second), child = continued_atif(), {**fixture("atif.json"), "session_id": "helper"}
    child["agent"] |= {"name": "summariser", "extra": {"parent_session_id": "synthetic"}}
    first["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_path": "logs/c"}]
    [row] = import_together(library, c=[child], b=[second], a=[first])
    run = library.open(row.id).run

    assert [run.transcript.threads[d.thread].name for d in run.decisions[:4]] == ["main", *["summariser"] * 2, "main"]
    assert (row.input_tokens, saw(run, 4)[-1]) == (600, "4 C, rain")
    assert not any("other file" in note for note in run.transcript.notes)


def test_atif_runs_that_share_an_id_are_not_joined_by_guess(library):
    first, second = continued_atif()
    other = {**first, "steps": first["steps"][:2]}

    assert len(import_together(library, a=[first], b=[second], c=[other])) == 3


def test_the_exit_notice_of_swe_agent_is_not_a_decision(load_runs):
    log = fixture("swe-agent.traj")
    log["history"].append({"role": "assistant", "content": "Exit due to cost limit"})
    [run] = load_runs(log)

    assert (len(run.decisions), run.messages[-1].origin) == (2, "SWE-agent")


def test_an_old_swe_agent_demonstration_is_known_by_its_actions(load_runs):
    history = [{"role": "user", "content": "Fix it."}, {"role": "assistant", "thought": "", "action": "ls"}]
    [run] = load_runs({"history": [{"content": "ls", **message, "agent": "primary"} for message in history]})

    assert run.transcript.format == "swe-agent"


def test_mini_swe_agent_needs_no_format_marker_and_reads_usage_from_a_responses_body(load_runs):
    extra = {"response": {"output": [], "usage": {"input_tokens": 70, "output_tokens": 2}}}
    messages = [{"role": "user", "content": "Fix it."}, {"role": "assistant", "content": "ls", "extra": extra}]
    [run] = load_runs({"info": {"exit_status": "LimitsExceeded", "model_stats": {}}, "messages": messages})

    assert (run.transcript.outcome, run.step(1).usage.input) == ("failed", 70)


def test_a_tau2_tasks_opening_history_is_not_decided_and_a_run_that_never_began_is_kept(load_runs):
    log = fixture("tau2-bench.json")
    [simulation] = log["simulations"]
    opening = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Yes?"}]
    log["tasks"][0]["initial_state"] = {"message_history": opening}
    simulation["messages"][:1] = opening
    log["simulations"].append({"id": "s2", "task_id": "1", "termination_reason": "infrastructure_error"})
    ran, broken = load_runs(log)

    assert (len(ran.decisions), broken.transcript.ending) == (2, "infrastructure_error")


def test_the_single_score_of_the_first_inspect_logs_is_the_outcome(load_runs):
    log = fixture("inspect.json")
    log["samples"][0] |= {"scores": None, "score": {"value": "I"}}
    [run] = load_runs(log)

    assert run.transcript.outcome == "failed"


def test_the_folder_of_an_openhands_sdk_conversation_is_one_transcript(library, tmp_path):
    log, events = fixture("openhands-sdk.json"), tmp_path / "run" / "events"
    events.mkdir(parents=True)
    for number, event in enumerate(log["history"]):
        (events / f"event-{number:05}-id.json").write_text(json.dumps(event))
    (events / ".eventlog.lock").touch()
    state = {"workspace": {}, "stats": {"usage_to_metrics": {"agent": log["metrics"]}}}
    (events.parent / "base_state.json").write_text(json.dumps(state))

    [report] = import_files(library, from_paths([events.parent]))

    assert (report.status, report.decisions, report.tool_results) == ("imported", 2, 1)
    assert library.open(report.transcript_ids[0]).row.input_tokens == 200
