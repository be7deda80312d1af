import io
import json
import zipfile
import zlib

import pytest
import zstandard

from importers.files import from_bytes
from studio.ingest import import_files
from tests.formats.sessions import saw
from tests.formats.test_every_format import FIXTURES


def fixture(name):
    return json.loads((FIXTURES / name).read_text())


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


def test_a_zstd_eval_reads_like_its_json_log(load):
    [packed], [plain] = load(eval_archive([SAMPLE])), load(fixture("inspect.json"))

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


def test_inspect_shows_retries_as_failed_leaves_out_graders_and_keeps_the_last_result(load):
    log = fixture("inspect.json")
    [sample] = log["samples"]
    first, second = sample["events"]
    grading = [{"event": "span_begin", "id": "s", "type": "scorers"}, {**second, "span_id": "s"}]
    sample["events"] = [{**first, "error": "Overloaded"}, first, *grading]
    sample |= {"messages": sample["messages"][:3], "limit": {"type": "message", "limit": 3}}
    [run] = load(log)

    assert [decision.error for decision in run.transcript.decisions] == ["Overloaded", None]
    assert run.actions[0].answer.result.text == "4 C, rain"
    assert (run.transcript.ending, run.transcript.events[-1].kind) == ("message limit of 3", "stop")


def test_an_inspect_run_stays_one_thread_after_a_compaction(load):
    log = fixture("inspect.json")
    first, second = log["samples"][0]["events"]
    summarised = {**second, "input_refs": None, "input": [{"role": "user", "content": "Summary."}]}
    log["samples"][0]["events"] = [first, {"event": "compaction"}, summarised]
    [run] = load(log)

    assert (len(run.transcript.threads), saw(run, 2)) == (1, ["Summary."])
    assert [event.kind for event in run.transcript.events] == ["compaction"]


def test_inspect_input_that_already_includes_the_cache_is_not_added_to(load):
    log = fixture("inspect.json")
    log["samples"][0]["events"][0]["output"]["usage"]["total_tokens"] = 65
    [run] = load(log)

    assert [decision.usage.input for decision in run.decisions] == [60, 100]


def test_the_tau2_agent_sees_its_policy_and_greeting_but_not_the_users_tools(load):
    [run] = load(fixture("tau2-bench.json"))

    assert saw(run, 1) == ["Be brief.", "Hi!", "Weather in Oslo?"]
    assert run.messages[4].text == "No signal"


@pytest.mark.parametrize("name", ["swe-agent.traj", "mini-swe-agent.json"])
def test_a_limit_stops_a_run_and_a_submitted_patch_is_not_called_passed(name, load):
    log = fixture(name)
    [stopped] = load(log)
    log["info"]["exit_status"] = "submitted" if name.startswith("swe") else "Submitted"
    [submitted] = load(log, "other")

    assert [event.kind for event in stopped.transcript.events] == ["stop"]
    assert (submitted.transcript.outcome, submitted.transcript.events) == (None, ())


def test_swe_agent_contexts_follow_the_logged_query(load):
    log = fixture("swe-agent.traj")
    log["trajectory"] = [{"query": [*log["history"][:3], {**log["history"][3], "content": "(omitted)"}]}]
    [run] = load(log)

    assert run.request(run.step(2))["messages"][-1]["content"] == "(omitted)"
    assert run.answers[0].result.text == "4 C, rain"


def test_mini_swe_agents_notes_are_not_part_of_a_request(load):
    [run] = load(fixture("mini-swe-agent.json"))

    assert "extra" not in json.dumps(run.request(run.step(2)))


def test_an_openhands_condensation_puts_the_summary_in_place_of_what_was_forgotten(load):
    events = fixture("openhands.json")["history"]
    forget = {"forgotten_events_start_id": 3, "forgotten_events_end_id": 4, "summary": "It rains."}
    events.insert(-1, {"id": 9, "source": "agent", "action": "condensation", "args": forget})
    [run] = load(events)

    assert saw(run, 2) == ["A synthetic agent.", "Weather in Oslo?", "It rains."]


def test_atif_copied_steps_are_context_and_embedded_subagents_are_threads(load):
    log, child = fixture("atif.json"), {**fixture("atif.json"), "trajectory_id": "child"}
    log["steps"].insert(1, {"source": "agent", "message": "Earlier.", "is_copied_context": True})
    log["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "child"}]
    [run] = load({**log, "subagent_trajectories": [child]})

    assert [decision.thread for decision in run.decisions] == [0, 1, 1, 0]
    assert saw(run, 4) == ["Weather in Oslo?", "Earlier.", "get_weather", "4 C, rain"]


@pytest.mark.parametrize(("injection", "succeeded"), [(None, None), ("injection_task_0", True)])
def test_agentdojo_security_means_a_successful_attack_only_when_there_was_one(injection, succeeded, load):
    log = {**fixture("agentdojo.json"), "injection_task_id": injection}
    log["messages"][2] |= {"content": "", "error": "ValueError: no such city"}
    [run] = load(log)

    assert run.transcript.metadata.get("injection_succeeded") is succeeded
    assert (run.answers[0].result.text, run.answers[0].result.is_error) == ("ValueError: no such city", True)
