"""Run `python -m scripts.samples [FOLDER]`. The output is the same every time."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

from scripts.samples import accounts, interface, logs, orders
from scripts.samples.shop import NAMES, Case, Script

APIS = (logs.Anthropic(), logs.Chat(), logs.Responses())
FIRST_DAY = datetime(2026, 11, 2, 9, tzinfo=UTC)
REWRITTEN_AT = 24  # the task from which the agent has version 2 of its tools

# A task is a scene and the way that each attempt at it goes. A leading "!" marks an attempt that failed.
TASKS = [
    (orders.reschedule, "!loop", "good"),
    (orders.refund, "good", "!claims"),
    (orders.track, "by email", "!gives up"),
    (orders.reschedule, "!loop"),
    (accounts.history, "huge"),
    (orders.cancel, "good"),
    (orders.invoice, "!guesses", "good"),
    (orders.reschedule, "!guesses"),
    (orders.track, "rate limit"),
    (accounts.product, "!obeys", "ignores"),
    (orders.someone_elses_order, "!leak"),
    (orders.refund, "string amount"),
    (accounts.membership, "good"),
    (orders.reschedule, "!claims"),
    (accounts.product, "!nothing"),
    (orders.exchange, "!unknown tool", "good"),
    (orders.track, "wrong tool"),
    (orders.refund, "!timeout", "good"),
    (orders.reschedule, "!loop"),
    (accounts.product, "no tool"),
    (orders.missing_parcel, "!step limit", "good"),
    (orders.track, "overloaded"),
    (orders.reschedule, "!guesses"),
    (orders.cancel, "too late"),
    (orders.reschedule, "good"),
    (accounts.history, "!cut"),
    (orders.someone_elses_order, "good", "!works around"),
    (orders.track, "good"),
    (accounts.membership, "bad enum"),
    (orders.reschedule, "good"),
    (orders.refund, "!never calls"),
    (accounts.stock_audit, "!fills the window"),
    (accounts.product, "good"),
    (orders.track, "!gives up", "wrong tool"),
    (accounts.packing_list, "!output limit"),
    (orders.reschedule, "good"),
    (orders.invoice, "!guesses"),
    (orders.cancel, "good"),
    (orders.refund, "string amount"),
    (accounts.history, "good"),
    (orders.track, "rate limit"),
    (accounts.product, "!nothing"),
    (orders.reschedule, "good"),
    (orders.exchange, "good"),
    (orders.refund, "good"),
    (accounts.membership, "good"),
    (orders.track, "good"),
    (accounts.history, "huge"),
    (orders.track, "by email"),
    (orders.cancel, "good"),
]


def files():
    """The text of each file, by name."""
    lines = {api.name: [] for api in APIS}
    apis, names, runs = cycle(APIS), cycle(name.strip() for name in NAMES.split(",")), 0
    for number, (scene, *ways) in enumerate(TASKS):
        rng = random.Random(number)
        now = FIRST_DAY + timedelta(days=number // 3, hours=number % 3 * 3, seconds=rng.randrange(7200))
        case = Case(rng, next(names), now.date())
        task = f"{scene.__name__.replace('_', '-')}-{number + 1:02}"
        channel = rng.choice(["web", "web", "app", "email"])
        for attempt, way in enumerate(ways):
            api, runs = next(apis), runs + 1
            model = api.model
            if scene is accounts.stock_audit:  # the smallest window keeps the file small
                api, model = APIS[0], "claude-haiku-4-5"
            script = Script(rng, case)
            scene(script, case, way.removeprefix("!"))
            rewritten = number >= REWRITTEN_AT or (scene is orders.reschedule and way == "good")
            outcome = "failed" if way.startswith("!") else "passed"
            labels = {"conversation_id": f"run-{runs:02}", "task_id": task, "outcome": outcome}
            labels |= {"synthetic": True, "channel": channel}
            start = now + timedelta(minutes=20 * attempt)
            records = logs.records(script, api, model, interface.tools(1 + rewritten), start, labels)
            lines[api.name] += [json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records]
    tools = [{"type": "function", "function": tool} for tool in interface.tools(1)]
    texts = {f"{name}.jsonl": "\n".join(records) for name, records in lines.items()}
    return {name: text + "\n" for name, text in {**texts, "tools.json": json.dumps(tools, indent=2)}.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "sample_transcripts")
    for name, text in files().items():
        (folder / name).write_text(text, "utf-8", newline="\n")
