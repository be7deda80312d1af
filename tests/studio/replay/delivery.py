"""The sample run that sends “November 9” to a tool which wants 2026-11-09, and loops."""

from tests.paths import SAMPLES
from tests.strict_server import call

ORDER = "FH-53936"
EDIT = {"system": "You are a support agent. Take care over formats."}
LIVE_TOOLS = """
from datetime import date as Date

def reschedule_delivery(order_id: str, date: str):
    return {"order_id": order_id, "delivery": Date.fromisoformat(date)}

def escalate_to_human(summary: str):
    return {"ticket": 1}
"""


def moved_to(date, order=ORDER):
    return call("reschedule_delivery", order_id=order, date=date)


LOOPING, RIGHT = moved_to("November 9"), moved_to("2026-11-09")


def date_loop(load):
    lines = (SAMPLES / "anthropic.jsonl").read_text("utf-8").splitlines()
    [opened] = load("\n".join(line for line in lines if '"run-01"' in line), "run.jsonl")
    return opened


def by_arm(control, edited):
    """A script that knows the edited arm by the prompt in `EDIT`."""
    return lambda request: edited if EDIT["system"] in str(request.body) else control
