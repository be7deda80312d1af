"""What coding agents and Gemini send is replayed over several steps, through the SDKs and the strict server."""

import json

from importers.files import from_bytes
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.planning.plan import preview
from studio.replay.playback.cases import Case, runs_of
from studio.replay.playback.expectations import Expectation
from studio.replay.suites import suites
from tests.strict_server import Fault, Reply, StrictServer, call, say
from tests.studio.replay.planning.test_headers_and_models import (
    coding_agent,
    gemini_logs,
    signatures,
    signed,
)
from tests.studio.replay.planning.test_tool_forms import (
    ASK,
    SEARCH,
    called,
    function,
    namespace,
    responses,
    searched,
    two_searches,
)
from tests.studio.replay.shop import replay


def test_every_step_is_sent_with_the_recorded_betas_and_a_saved_test_keeps_them(library, load):
    [opened] = load(coding_agent()[1])
    with StrictServer([call("lookup", wrong=1), say("Paid.")]) as server:
        replay(library, opened, server, api="anthropic", max_steps=2)
    assert [request.headers["anthropic-beta"] for request in server.requests] == [
        opened.run.decisions[0].headers["anthropic-beta"]
    ] * 2

    [line] = suites.lines_for(library, [Case.of(opened, opened.run.step(1), Expectation.call("lookup"))], Edits())
    [case] = map(suites.case_of, suites.read(from_bytes("suite.jsonl", json.dumps(line).encode())))
    [run] = runs_of(None, [case])
    saved = preview(run, case.decision_in(run), Edits(), Endpoint())
    assert "effort-2025-11-24" in saved.headers["anthropic-beta"] and saved.control == server.requests[0].body


def test_a_call_is_answered_by_the_tool_of_its_own_namespace(library, load):
    first = two_searches(reply=called("z", "search", "docs", query="terms")[:1])
    second = two_searches()
    second["request"]["input"] += [first["response"]["output"][0], called("z", "search")[1] | {"output": "The terms."}]
    [opened] = load([first, second])
    for space, heard in (("docs", "The terms."), ("crm", "id")):
        asking = Reply(calls=[("search", {"query": "terms"})], call_fields={"namespace": space})
        with StrictServer([asking, say("Done.")]) as server:
            replay(library, opened, server, api="openai-responses", max_steps=2)
        assert heard in server.requests[1].history[-1]["output"]


def test_a_tool_that_the_replay_loads_can_then_be_called(library, load):
    items = [
        ASK,
        *searched("s", namespace("billing", function("lookup"))),
        *called("a", "lookup", "billing", query="x"),
    ]
    [opened] = load([responses(*items[:end], tools=[SEARCH], reply=items[end : end + 1]) for end in (1, 3, 5)])
    searching = Fault(200, {"id": "resp_0", "status": "completed", "output": searched("t")[:1]})
    looking = Reply(calls=[("lookup", {"query": "x"})], call_fields={"namespace": "billing"})
    with StrictServer([searching, looking, say("Paid.")]) as server:
        replay(library, opened, server, api="openai-responses", max_steps=3)
    assert server.requests[2].history[2]["tools"] == items[2]["tools"]
    assert server.requests[2].history[-1]["output"] == "Found."


def test_gemini_gets_back_the_signature_of_its_own_reply(library, load):
    [opened] = load(next(gemini_logs()))
    with StrictServer([Reply(calls=[("lookup", {})], call_fields=signed({}, "bmV3")), say("Paid.")]) as server:
        replay(library, opened, server, max_steps=2)
    assert signatures(server.requests[1].body) == ["c2ln", None, "bmV3"]


def test_a_saved_test_keeps_its_namespaces(library, load):
    [opened] = load(two_searches())
    [line] = suites.lines_for(library, [Case.of(opened, opened.run.step(1), Expectation.call("crm.search"))], Edits())
    [case] = map(suites.case_of, suites.read(from_bytes("suite.jsonl", json.dumps(line).encode())))
    assert case.request["tools"] == two_searches()["request"]["tools"]


def test_a_recording_is_named_by_what_the_user_asked_and_not_by_what_the_agent_put_first(load):
    added = {"role": "user", "content": "<environment_context>\n<shell>bash</shell>\n</environment_context>"}
    [opened] = load(responses(added, ASK))
    assert opened.run.title == ASK["content"]
