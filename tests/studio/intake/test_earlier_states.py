"""A bundle that was made before its transcripts joined or split adds nothing."""

import pytest

from storage.model import Origin
from studio.export import bundle
from studio.library import verify
from studio.replay.experiments import experiments
from tests.logs import says, user
from tests.strict_server import StrictServer, say
from tests.studio.intake import logs
from tests.studio.intake.logs import add, pairs
from tests.studio.replay.shop import replay

ALICE, BOB = (
    pairs([user("Hi"), says("Hello!"), user("Well?"), says("Yes?"), user(name), says(f"Welcome, {name}.")], name, start)
    for name, start in (("Alice", 0), ("Bob", 100))
)
HELPERS = [*logs.claude_code(1, agent="first", start=2.5), *logs.claude_code(2, agent="helper", start=6.5)]
CHANGES = {
    "joined": (HELPERS, logs.claude_code()),
    "split": ([*ALICE[:2], BOB[2]], [ALICE[2], *BOB[:2]]),
    "grown at the front": (ALICE[2:], ALICE[:2]),
}


def exported(library, ids):
    return b"".join(bundle.lines(library, ids, None)).decode()


@pytest.mark.parametrize(("before", "later"), CHANGES.values(), ids=CHANGES)
def test_an_old_bundle_adds_no_call_and_no_label(library, draw, before, later):
    ids = add(library, before)[0].transcript_ids
    session = draw(reviewers=["Ana"])
    for at, name in enumerate(session.ids):
        session.label("Ana", at, "fail", step=len(library.open(name).run.messages) - 1)
    old = exported(library, ids)
    add(library, later)
    contents, labels = logs.contents(library), session.now.labels

    [report] = add(library, old)

    assert (report.status, len(report.transcript_ids)) == ("unchanged", len(ids))
    assert (logs.contents(library), session.now.labels) == (contents, labels)


@pytest.mark.parametrize(("part", "rest"), [CHANGES["joined"], CHANGES["grown at the front"]])
def test_a_bundle_from_elsewhere_with_part_of_a_stored_run_adds_nothing(library, part, rest):
    [whole] = add(library, part, rest)[0].transcript_ids
    contents = logs.contents(library)

    [report] = add(library, exported(library, add(library, part, project="away")[0].transcript_ids))

    assert (report.status, set(report.transcript_ids)) == ("unchanged", {whole})
    assert logs.contents(library) == contents


def test_a_bundle_with_a_call_that_the_project_lacks_is_stored(library):
    helper = logs.claude_code(3, agent="helper", start=6.5)
    fuller = exported(library, ids := add(library, helper)[0].transcript_ids)
    library.delete(ids)
    add(library, HELPERS)
    add(library, logs.claude_code())

    assert add(library, fuller)[0].status == "imported"
    assert "msg_helper2" in str(logs.contents(library))


def test_a_replay_in_an_old_bundle_points_at_where_its_decision_is_now(library):
    [name] = add(library, CHANGES["split"][0])[0].transcript_ids
    with StrictServer(lambda request: say("So.")) as server:
        experiment = replay(library, library.open(name), server, step=3)
    old = exported(library, [name, experiments.branch(library, experiment, (0, "control", 0))])
    experiments.delete(library, experiment.row.id)
    [bob] = set(add(library, CHANGES["split"][1])[0].transcript_ids) - {name}

    [branch] = set(add(library, old)[0].transcript_ids) - {name}

    assert library.stored(branch)[1].origin == Origin(bob, "d3")
    assert not list(verify.problems(library))


def test_a_trace_from_a_bundle_grows_when_a_later_request_says_that_its_last_tool_succeeded(library):
    steps = list(logs.steps_of_trace("Al", 0))
    for _, kind, _, request, _ in steps:
        if kind == "llm":
            request["messages"] = [m | {"is_error": False} if m["role"] == "tool" else m for m in request["messages"]]
    spans = [logs.otlp_span("a" * 32, *step) for step in steps]
    [name] = add(library, exported(library, add(library, spans[:3], project="away")[0].transcript_ids))[
        0
    ].transcript_ids
    assert library.stored(name)[1].messages[-1].results[0].is_error is None

    assert add(library, spans)[0].transcript_ids == [name]
    assert [row.decisions for row in logs.rows(library)] == [6]
    assert library.stored(name)[1].messages[4].results[0].is_error is False
