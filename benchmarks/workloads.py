"""Inputs to measure on: varied copies of a tau-bench file, or of seeded synthetic runs shaped like one."""

import json
import random
from itertools import cycle, islice

from tests.logs import calls, exchanges, result, says, user

NEEDLE = "zebra-quartz-needle"
CHINESE = "我的行李丢失了"
_VOCABULARY = (
    "please change my booking to the earlier flight and refund difference on card thanks I need a window seat "
    "for both passengers your reservation is confirmed would you like insurance baggage allowance cabin total"
)
_WORDS = _VOCABULARY.split()


def synthetic_runs(count=200):
    rng = random.Random(0)

    def prose(words):
        return " ".join(rng.choices(_WORDS, k=rng.randint(words // 2, words * 2))).capitalize() + "."

    policy = prose(800)
    for task in range(count):
        booking = f"R{rng.randrange(10**5):05d}"
        messages = [{"role": "system", "content": policy}, user(f"About {booking}: {prose(20)}")]
        for step in range(rng.randint(3, 9)):
            rows = [
                {"flight": f"F{rng.randrange(999)}", "price": rng.randrange(900)} for _ in range(rng.randint(1, 40))
            ]
            messages += [
                calls("get_order", f"c{step}", order_id=booking, page=step),
                result(json.dumps(rows), f"c{step}"),
            ]
            messages += [says(prose(50)), user(prose(16))]
        yield {"task_id": task, "trial": 0, "reward": rng.randint(0, 1), "traj": messages}


def copies(base, count):
    """Each copy has a suffix on all user, assistant and tool text, so that nothing is shared by accident."""
    planted = False
    for position, run in enumerate(islice(cycle(base), count)):
        copy = position // len(base)
        messages = [dict(message) for message in run["traj"]]
        for message in messages:
            if copy and message["role"] != "system" and message.get("content"):
                message["content"] += f" [copy {copy}]"
            if not planted and position >= count // 2 and message["role"] == "tool":
                message["content"] += f" {NEEDLE} {CHINESE}"
                planted = True
        yield {**run, "trial": position, "traj": messages}


def long_run(base, decisions):
    pairs = [
        (call, answer)
        for run in base[:100]
        for call, answer in zip(run["traj"], run["traj"][1:], strict=False)
        if answer["role"] == "tool" and call.get("tool_calls")
    ]
    messages = list(base[0]["traj"][:2])
    for step, (call, answer) in enumerate(islice(cycle(pairs), decisions)):
        messages.append({**call, "tool_calls": [{**call["tool_calls"][0], "id": f"call_{step}"}]})
        messages.append(result(f"{answer['content']} [step {step}]", f"call_{step}"))
    return {"task_id": f"long{decisions}", "trial": 0, "reward": 0, "traj": messages}


def repeating_log(base, megabytes):
    """One conversation as a request log, in which every request repeats the history."""
    size = 0
    for record in exchanges(long_run(base, 1500)["traj"]):
        if (size := size + len(json.dumps(record))) > megabytes * 1e6:
            return
        yield record


def huge_result(base, megabytes):
    results = [message["content"] for run in base for message in run["traj"] if message["role"] == "tool"]
    rows, size = [], 0
    for number, text in enumerate(cycle(results)):
        rows.append(f"{number} {text}")
        if (size := size + len(rows[-1])) > megabytes * 1e6:
            break
    return {"messages": [user("Dump it all."), calls("dump"), result("\n".join(rows)), says("That was a lot.")]}


def write(path, records):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path
