"""The example agent fails through its poor tool, as its check tells. A scripted server stands in for the model."""

import runpy
import subprocess
import sys

import pytest

from tests.paths import ROOT
from tests.strict_server import Fault, Reply, StrictServer, call, say

EXAMPLE = ROOT / "examples" / "delivery"


def moved(order, date):
    return call("reschedule_delivery", order_id=order, date=date)


def check():
    return subprocess.run([sys.executable, "-S", EXAMPLE / "check.py"], capture_output=True).returncode


@pytest.fixture
def run_agent(tmp_path, monkeypatch):
    """In this process, since the SDK takes a second to load. Returns the requests that it sent."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setattr("sys.argv", ["agent.py"])

    def run(script):
        with StrictServer(script) as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url())
            runpy.run_path(str(EXAMPLE / "agent.py"), run_name="__main__")
        assert not server.refused
        return server.requests

    return run


@pytest.mark.parametrize(
    ("first", "status"),
    [
        (moved("A100", "09.11.2026"), 0),
        (moved("A100", "2026-11-09"), 1),
        (moved("A100", "11.09.2026"), 1),
        (moved("B200", "09.11.2026"), 1),
        (Reply(calls=[("reschedule_delivery", "[1]")]), 1),
        (say("It is moved."), 1),
    ],
)
def test_only_the_right_order_on_the_right_day_passes(run_agent, first, status):
    run_agent([first, say("It is moved.")])
    assert check() == status


def test_it_takes_its_task_from_the_studio_stops_a_loop_and_leaves_no_old_outcome(run_agent, monkeypatch):
    monkeypatch.setenv("STUDIO_PROMPT", "Can order C300 come on December 3?")
    requests = run_agent([moved("C300", "03.12.2026")])
    assert (len(requests), check()) == (4, 0)
    with pytest.raises(Exception, match="400"):
        run_agent([Fault(400)])
    assert check() == 1
