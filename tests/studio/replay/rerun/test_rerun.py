import json
from xml.etree import ElementTree

import pytest

from storage import listing, replays
from studio.jobs.budget import Halt
from studio.providers import REPLAY_APIS
from studio.replay.rerun import reruns
from studio.replay.rerun.requests import Request
from tests.strict_server import Fault, call, say
from tests.studio.replay.rerun.booking import ISO, HoldingServer, Model, agent, record


@pytest.fixture
def upstream():
    with HoldingServer(Model()) as server:
        yield server
    assert server.refused == []


@pytest.fixture
def rerun(command, upstream, tmp_path):
    def run(*arguments, edits=None, program=None, status=0, name="rerun"):
        (file := tmp_path / "edits.json").write_text(json.dumps(edits))
        options = ["--upstream", upstream.url(), "--yes", "--json", *["--edits", file] * bool(edits)]
        run.first_request = len(upstream.requests)
        document, run.warnings = command(name, *arguments, *options, "--", *(program or agent()), status=status)
        run.requests = upstream.requests[run.first_request :]
        return document

    return run


def counts(arm):
    return [arm[key] for key in ("samples", "met", "errors", "diverged")]


@pytest.mark.parametrize("api", REPLAY_APIS)
def test_an_edit_on_the_wire_fixes_an_unchanged_agent(library, upstream, rerun, api):
    id = record(library, upstream, agent(api))
    result = rerun(id, "--from", 2, "--samples", 1, edits=ISO, program=agent(api))

    assert counts(result["arms"]["control"]) == [1, 0, 0, 0]
    assert counts(result["arms"]["edited"]) == [1, 1, 0, 0]
    assert result["verdict"] == "not enough evidence"
    assert len(rerun.requests) == 4  # decisions 2 and 3 of each arm, and never 1
    assert all(request.headers["authorization"] == "Bearer dummy-key-12345" for request in rerun.requests)
    last_edited = [request for request in rerun.requests if "book_visit" in request.tools][-1]
    assert '"name": "book"' not in json.dumps(last_edited.body) and "store" not in last_edited.body
    assert result["differences"][0].startswith("The system prompt: ")

    branch = library.open(result["runs"][-1]["branch"])
    assert (branch.row.origin_id, branch.run.transcript.origin.step, branch.row.outcome) == (id, "d2", "passed")
    assert [action.call.name for action in branch.run.actions] == ["look_up", "book_visit"]
    assert len(branch.run.decisions) == 2
    assert "ran look_up Ada\nran book 2027-05-03" in branch.run.transcript.events[0].text
    assert result["cost_usd"] > 0


@pytest.mark.parametrize(("tasks", "p"), [("abcdef", 1 / 32), ("aaaa", 1 / 35)])
def test_transcripts_are_paired_by_task(load, rerun, tasks, p):
    """Six tasks take the sign-flip test, and four attempts at one task Fisher's."""
    talks = [[{"role": "user", "content": f"Book {n}."}, {"role": "assistant", "content": "No."}] for n in range(6)]
    runs = load([{"task_id": task, "messages": talk} for task, talk in zip(tasks, talks, strict=False)])
    edits = {"system": "Dates are YYYY-MM-DD."}
    result = rerun(*(each.row.id for each in runs), "--samples", 1, "--concurrency", 3, edits=edits)
    assert (result["verdict"], result["p"], result["evidence"]) == ("better", pytest.approx(p), "task outcome")


def test_edits_of_the_prompt_and_of_a_result_reach_every_later_call(library, upstream, rerun):
    edits = {"system": "Be brief.", "results": {"3": "Done as request 1. Dates are YYYY-MM-DD."}}
    result = rerun(record(library, upstream, agent()), "--from", 2, "--samples", 1, edits=edits)
    assert [arm["met"] for arm in result["arms"].values()] == [0, 1]
    texts = [(request.history[0]["content"][:9], "YYYY" in request.history[3]["content"]) for request in rerun.requests]
    assert texts == [("You book ", False)] * 2 + [("Be brief.", True)] * 2


def test_a_removed_tool_does_not_work_just_because_the_agent_still_has_it(library, upstream, rerun):
    id = record(library, upstream, agent())
    upstream.script.is_careful = True
    result = rerun(id, "--from", 2, "--samples", 1, edits={"tools": {"book": None}})
    assert [arm["met"] for arm in result["arms"].values()] == [1, 0]
    assert "book_not_offered" not in json.dumps(rerun.requests[-1].history[-2])


def test_a_check_decides_and_gates_with_the_task_as_text(load, upstream, rerun, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prompt = "Book Ada $(touch pwned) `touch pwned`; 'now'"
    calls = [{"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"value": "Ada"}'}}]
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": None, "tool_calls": calls}]
    messages += [{"role": "tool", "tool_call_id": "c1", "content": "Found."}, {"role": "assistant", "content": "No."}]
    [logged] = load({"id": "run-7", "messages": messages})
    check = 'printf "%s|%s|%s" "$STUDIO_PROMPT" "$STUDIO_SOURCE_ID" "$OPENAI_BASE_URL" > seen; test -e pass'
    options = [logged.row.id, "--from", 2, "--samples", 1, "--check", check, "--min-pass-rate", 1, "--junit", "j.xml"]

    # The log has no responses, and is in another API's form.
    result = rerun(*options, program=agent("anthropic", "leaks"), status=1)
    assert counts(result["arms"]["control"]) == [1, 0, 0, 0] and result["verdict"] is None
    assert "below the threshold" in rerun.warnings
    assert (tmp_path / "seen").read_text().startswith(f"{prompt}|run-7|http://127.0.0.1:")
    assert not (tmp_path / "pwned").exists()
    report = (tmp_path / "j.xml").read_text()
    assert ElementTree.fromstring(report)[0].get("failures") == "1" and "my key is" in report
    assert "dummy-key" not in report

    (tmp_path / "pass").touch()
    assert counts(rerun(*options, program=agent("anthropic"))["arms"]["control"]) == [1, 1, 0, 0]


def test_samples_that_say_nothing_about_the_task_are_counted_apart(library, upstream, rerun):
    id = record(library, upstream, agent())

    def one(program, *options):
        result = rerun(id, "--from", 2, "--samples", 1, *options, program=program, status=1)
        [run] = result["runs"]
        assert library.open(run["branch"]).run.transcript.events[-1].text == run["ending"]
        return counts(result["arms"]["control"])[2:], run["ending"], len(rerun.requests)

    strayed = "At decision 2, it has a user's message where the recording has nothing."
    assert one(agent("openai-chat", "interjects")) == ([0, 1], strayed, 0)
    quit = "The command exited with status 0 without asking for decision 2."
    assert one(agent("openai-chat", "quits")) == ([0, 1], quit, 0)
    apart, ending, _ = one(["env", "STUDIO_PROMPT=Refund my parcel", *agent()])
    assert apart == [0, 1] and "asks something else" in ending
    apart, ending, _ = one(["true"])
    assert apart == [1, 0] and "without calling the model" in ending
    apart, ending, _ = one(agent("openai-chat", "hangs"), "--timeout", 0.5)
    assert apart == [1, 0] and "its time limit" in ending
    assert one(agent(), "--check", "no-such-check")[:2] == ([1, 0], "The check could not be run.")
    upstream.script = [Fault(503)]
    apart, ending, _ = one(["sh", "-c", '"$@"; true', "sh", *agent()])  # it hides its failure
    assert apart == [1, 0] and "got no answer" in ending


def test_it_stops_at_the_cap_and_goes_on_without_repeating_a_sample(library, upstream, rerun, command):
    id, model = record(library, upstream, agent("anthropic")), upstream.script

    def dear(request):
        reply = model(request)
        reply.usage = (100_000, 0)  # $0.30
        return reply

    upstream.script = dear
    result = rerun(id, "--from", 3, "--samples", 3, "--max-cost", 0.7, program=agent("anthropic"), status=1)
    assert (result["unfinished"], len(rerun.requests), result["cost_usd"]) == (1, 2, pytest.approx(0.6))
    assert "stopped at the cap" in rerun.warnings
    resumed, _ = command("resume", result["id"], "--max-cost", 1, "--yes", "--json")
    assert counts(resumed["arms"]["control"]) == [3, 0, 0, 0] and resumed["cost_usd"] == pytest.approx(0.9)
    assert len(upstream.requests) == rerun.first_request + 3
    [listed], _ = command("replays", "--json")
    assert (listed["kind"], listed["state"]) == ("rerun", "done")
    assert library.delete([id])[0] == 4 and command("replays", "--json")[0] == []


def test_nothing_runs_before_a_slip_is_refused_or_the_user_agrees(library, upstream, rerun, command, tmp_path):
    id, touches = record(library, upstream, agent()), ["touch", tmp_path / "ran"]
    for arguments, edits, words in [
        ([], {"tools": {"bok": {"description": "x"}}}, "no tool called bok"),
        ([], {"tools": {"book": {"name": "look_up"}}}, "Two tools would be called"),
        ([], {"results": {"3": "x"}}, "Message 3 is not in what this decision saw"),
        (["--from", 9], None, "There is no decision 9"),
    ]:
        rerun(id, *arguments, edits=edits, program=touches, status=1)
        assert words in rerun.warnings
    rerun(id, program=["no-such-agent"], status=1)
    assert "Cannot run no-such-agent" in rerun.warnings
    _, warnings = command("rerun", id, "--upstream", upstream.url(), "--", *touches, status=1)
    assert "tools really run" in warnings and "--yes" in warnings
    assert not (tmp_path / "ran").exists()


def test_another_conversation_of_the_run_is_played_back_too(library, upstream, rerun):
    """Such as a guardrail, which the recorder keeps as a transcript of its own."""
    key = "sk-proj-" + "a1B2c3D4" * 6
    guarded = ["env", f"MY_API_KEY={key}", *agent("openai-chat", "guards")]
    model = upstream.script
    upstream.script = lambda request: model(request) if request.tools else say("It is safe.")
    result = rerun(record(library, upstream, guarded), "--from", 3, "--samples", 1, program=guarded)
    assert (result["runs"][0]["played_back"], len(rerun.requests)) == (4, 1)
    assert key not in json.dumps(replays.experiment(library.db, result["id"]).design) + rerun.warnings


def test_bisect_names_the_decision_whose_answer_lost_the_run(library, upstream, rerun):
    id = record(library, upstream, agent())
    upstream.script.is_careful = True
    result = rerun(id, "--samples", 1, name="bisect")
    assert result["decision"] == 2
    rates = {point["from"]: point["met"] / point["samples"] for point in result["points"]}
    assert rates == {1: 1, 2: 1, 3: 0, 4: 0}


def test_a_failed_call_that_the_agent_recovered_from_fails_again(library, upstream, rerun):
    model, too_long = (
        upstream.script,
        Fault(400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}}),
    )
    upstream.script = lambda request: too_long if "All my notes" in json.dumps(request.body) else model(request)
    program = agent("openai-chat", "overflows")
    result = rerun(record(library, upstream, program), "--from", 3, "--samples", 1, program=program)
    assert counts(result["arms"]["control"]) == [1, 0, 0, 0]
    assert (result["runs"][0]["played_back"], len(rerun.requests)) == (3, 1)


def test_an_edit_that_changes_no_request_is_never_better(library, upstream, rerun, tmp_path):
    """The check passes only the edited arm, as luck or leftover state can."""
    count = tmp_path / "count"
    check = f"echo >> {count}; test $(($(wc -l < {count}) % 4)) -ge 2"
    edits = {"tools": {"book": {"description": "Books a date."}}}
    result = rerun(record(library, upstream, agent()), "--from", 3, "--samples", 4, "--check", check, edits=edits)
    assert [arm["met"] for arm in result["arms"].values()] == [0, 4]
    assert (result["verdict"], result["p"]) == ("not enough evidence", None)


@pytest.mark.parametrize(
    ("reason", "edited", "verdict"),
    [
        ("This model's maximum context length is 8192 tokens.", [4, 0, 0, 0], "worse"),
        ("Invalid schema for function 'book'.", [4, 0, 0, 0], "worse"),
        ("Your credit balance is too low.", [0, 0, 4, 0], "not enough evidence"),
    ],
)
def test_a_request_that_the_provider_refuses_is_a_miss(library, upstream, rerun, reason, edited, verdict):
    id, model = record(library, upstream, agent()), upstream.script
    model.is_careful, refusal = True, Fault(400, {"error": {"message": reason}})
    upstream.script = lambda request: refusal if "book_visit" in request.tools else model(request)
    result = rerun(id, "--samples", 4, "--concurrency", 4, edits=ISO, status=int(verdict != "worse"))
    assert (counts(result["arms"]["edited"]), result["verdict"]) == (edited, verdict)
    assert reason in result["runs"][-1]["ending"]


def test_an_outage_is_an_error_until_that_same_conversation_gets_an_answer(library, upstream, rerun):
    id, model = record(library, upstream, agent()), upstream.script
    upstream.script = lambda request: model(request) if request.tools else Fault(503)
    result = rerun(id, "--samples", 1, program=agent("openai-chat", "delegates"), status=1)
    assert counts(result["arms"]["control"]) == [0, 0, 1, 0]

    upstream.script = lambda request: model(request) if len(upstream.requests) > rerun.first_request + 1 else Fault(503)
    result = rerun(id, "--samples", 1, program=agent("openai-chat", "retries"))
    assert counts(result["arms"]["control"]) == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("quirk", "status", "control", "said"),
    [
        ("embeds", 503, [0, 0, 1, 0], "after the provider failed a request to /v1/embeddings (HTTP 503)"),
        ("embeds", 400, [1, 0, 0, 0], "exited with status 1."),
        ("may embed", 503, [1, 0, 0, 0], "the agent went on without it"),
    ],
)
def test_an_embeddings_outage_that_ends_the_agent_is_an_error(library, upstream, rerun, quirk, status, control, said):
    id, answer = record(library, upstream, agent()), upstream.answer
    upstream.answer = lambda path, *rest: Fault(status) if "embeddings" in path else answer(path, *rest)
    result = rerun(id, "--samples", 1, program=agent("openai-chat", quirk), status=control[2])
    assert counts(result["arms"]["control"]) == control
    assert said in json.dumps(result)


@pytest.mark.parametrize("last_write", ["store", "set_branch"])
def test_a_kill_while_a_sample_is_saved_leaves_it_one_branch(library, upstream, rerun, monkeypatch, last_write):
    id = record(library, upstream, agent())
    with monkeypatch.context() as killed:

        def die(*_):
            killed.setattr(replays, "save_sample", lambda *_: None)
            raise Halt("Killed.")

        killed.setattr(reruns.ingest if last_write == "store" else replays, last_write, die)
        rerun(id, "--samples", 1, status=1)
    [run] = rerun(id, "--samples", 1)["runs"]
    assert set(listing.ids(library.db, listing.Filter(replays=True))) == {id, run["branch"]}
    assert len(library.open(run["branch"]).run.decisions) == 3


def test_a_cap_too_small_for_a_request_with_no_limit_says_what_to_do(library, upstream, rerun):
    rerun(record(library, upstream, agent()), "--samples", 1, "--max-cost", 0.01, status=1)
    assert "Raise the cap. Or set max_completion_tokens in the agent" in rerun.warnings and not rerun.requests


@pytest.mark.parametrize("api", REPLAY_APIS)
def test_a_renamed_parameter_reaches_the_agent_under_its_own_name(library, upstream, rerun, api):
    id, model = record(library, upstream, agent(api)), upstream.script

    def uses_the_new_name(request):
        is_booking = json.dumps(request.body).count("Done as request") == 1 and "book_visit" in request.tools
        return call("book_visit", day="2027-05-03") if is_booking else model(request)

    upstream.script = uses_the_new_name
    schema = {"type": "object", "properties": {"day": {"type": "string"}}}
    edits = {"tools": {"book": {"name": "book_visit", "parameters": schema}}}
    result = rerun(id, "--from", 2, "--samples", 1, edits=edits, program=agent(api))
    assert [arm["met"] for arm in result["arms"].values()] == [0, 1]
    assert "day of book is taken for value renamed" in rerun.warnings
    booking = Request.sent(api, rerun.requests[-1].body).steps[-2]
    assert json.loads(booking.text) == {"day": "2027-05-03"}
