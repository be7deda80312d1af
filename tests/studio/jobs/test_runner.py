"""A job that is no replay: it asks a model one question about each of some texts."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from storage.model import StudioError
from studio.jobs import background, locks
from studio.jobs.budget import Bill, Halt, Spend
from studio.jobs.calls import Caller
from studio.jobs.journal import Journal
from studio.jobs.runner import Runner
from studio.providers.endpoints import Endpoint
from tests.logs import user
from tests.strict_server import Reply, StrictServer


def test_any_job_stops_at_its_cap_and_goes_on_from_its_journals():
    stored = {text: ([], Bill()) for text in "abcde"}

    def run(cap):
        runner = Runner(Spend(cap, 0), sum((bill for _, bill in stored.values()), Bill()), 3, lambda: False)
        caller = Caller(runner.budget, {})

        def ask(text):
            journal = Journal(*stored[text], lambda: stored.update({text: (journal.entries, journal.bill)}))
            request = {"model": "gpt-4o", "messages": [user(text)], "max_tokens": 10}
            return bool(journal.next(lambda: caller.call(Endpoint("openai-chat", server.url()), request, {}, journal)))

        runner.run(stored, ask)

    with StrictServer([Reply("Yes.", usage=(100_000, 0))]) as server:
        with pytest.raises(Halt, match="cap"):
            run(0.6)
        assert len(server.requests) == 2
        run(5)
    assert sorted(request.history[0]["content"] for request in server.requests) == list("abcde")


def test_a_refusal_in_the_background_is_kept_for_the_user_and_a_fault_is_logged(caplog):
    def refuse():
        raise StudioError("The disk is full.")

    tasks = [background.start("The import", work) for work in (refuse, lambda: 1 / 0)]
    for task in tasks:
        task.join()
    assert tasks[0].failure == "The disk is full." and "The import stopped unexpectedly" in tasks[1].failure
    assert "ZeroDivisionError" in caplog.text and "disk" not in caplog.text


def test_a_task_is_not_started_beside_itself():
    release = threading.Event()
    first, second = (background.start_once("key", "The analysis", release.wait) for _ in range(2))
    release.set()
    first.join()
    assert second is first and background.start_once("key", "The analysis", release.wait) is not first


def test_a_job_has_one_worker_and_those_who_look_do_not_take_each_other_for_one(db_path):
    with locks.claim(db_path, "job") as first, locks.claim(db_path, "job") as second:
        assert (first, second, locks.is_claimed(db_path, "job")) == (True, False, True)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda _: locks.is_claimed(db_path, "job"), range(60)))
