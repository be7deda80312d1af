"""Experiments in every state, as the first release stored them from synthetic runs and a loopback server."""

import shutil
from dataclasses import replace

import pytest

from storage import edit_sets, replays, settings
from storage.replay_borrowing import ERASED
from studio.jobs.budget import Spend
from studio.library import Library
from studio.providers.endpoints import Endpoint
from studio.replay.experiments import experiments
from studio.replay.experiments.proposals import propose
from studio.replay.playback.entries import Result
from tests.paths import FIXTURES
from tests.strict_server import StrictServer, say
from tests.studio.replay.shop import finish, persuadable

ONLY = (0, "control", 0)


@pytest.fixture
def library(db_path):
    opened = Library(shutil.copyfile(FIXTURES / "databases" / "replays-in-format-1.db", db_path))
    yield opened
    opened.db.close()


def stored(library, label):
    [row] = replays.experiments(library.db, "default", label=label)
    return experiments.load(library, row.id)


def test_finished_experiments_keep_their_figures_but_not_a_verdict_that_nothing_proved(library):
    gone, across, test = (stored(library, label) for label in ("symptom gone", "across", "test run"))
    assert (gone.judgement.verdict, gone.arms["edited"].unproven) == ("unproven", 5)
    assert [case.name for case in across.cases.values()] == ["a1, decision 1", "b2, decision 1"]
    assert "Sent to gpt-4o; the log has gpt-4o-mini. (1 of 2 decisions)" in across.changes
    assert [(case.name, case.step) for case in test.cases.values()] == [("a1, decision 1", ""), ("b2, decision 1", "")]
    assert stored(library, "broke off").bill.unconfirmed.usd > 0.1


def test_one_stopped_at_its_cap_is_found_by_its_command_and_sends_only_the_rest(library):
    stopped = stored(library, "stopped at the cap")
    assert (stopped.finished, stopped.bill.known.usd) == (4, pytest.approx(1.0004))
    repeated = propose(library, replace(stopped.design, output_limit=None), list(stopped.cases.values()))
    assert experiments.latest(library, "default", repeated).row.id == stopped.row.id
    with StrictServer(persuadable) as server:
        experiments.move(library, stopped, Endpoint("openai-chat", server.url()))
        done = finish(library, stopped.row.id, Spend(5, 0))
    assert (done.judgement.verdict, len(server.requests)) == ("better", 6)


def test_one_that_waits_goes_on_from_its_journal_and_still_knows_what_it_borrowed(library):
    waiting = stored(library, "waiting")
    assert waiting.samples[ONLY].question.arguments == '{"query": "y"}'
    with StrictServer([say("Done.")]) as server:
        experiments.move(library, waiting, Endpoint("openai-chat", server.url()))
        experiments.answer(library, waiting, [ONLY], Result("Nothing.", "typed"))
        done = finish(library, waiting.row.id)
    other = stored(library, "across").cases[1].transcript_id
    branch = library.open(experiments.branch(library, done, ONLY)).run
    assert [message.origin for message in branch.messages if message.origin] == [
        *["from the recording"] * 2,
        f"borrowed from {other}",
        *["typed by you"] * 2,
    ]
    assert len(server.requests) == 1
    library.delete([other])
    assert stored(library, "waiting").errors == {ERASED: 1}
    assert not any("gpt-4o-mini" in change for change in stored(library, "across").changes)


def test_suites_drafts_and_the_typed_model_are_kept(library):
    first, second = replays.suite_cases(library.db, "default", "orders")
    assert (first.step, second.step) == ("d1", "d1")
    draft = edit_sets.draft(library.db, first.transcript)
    assert (draft.edits, draft.unreadable["the settings"][0]) == ({"messages": {"0": "Is it open?"}}, "{")
    assert settings.get(library.db, "endpoint_models", "default")["Its own provider"]["model"] == "gpt-4.1"
