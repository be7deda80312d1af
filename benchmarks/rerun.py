"""How often bisect is right in seeded simulations, at what cost, and what the studio adds to a sample.

python -m benchmarks.rerun
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles

from benchmarks.measure import median_seconds, report, run
from studio.library import Library
from studio.loopback.upstream import Upstream
from tests.studio.replay.rerun.booking import HoldingServer, Model, agent, record
from tests.studio.replay.rerun.simulation import DECISIONS, bisect, planted

RUNS = 400
SAMPLES = 40
# The pass rate before and after the planted decision, and the chance of a slip at any other.
PLANTED = [(1.0, 0.0, 0), (0.9, 0.1, 0), (0.8, 0.2, 0), (0.7, 0.1, 0), (1.0, 0.05, 0.02), (0.7, 0.3, 0)]
NONE_PLANTED = {
    **{f"{rate:.0%} from every start": lambda start, rate=rate: rate for rate in (0.05, 0.3, 0.5, 0.7, 0.9)},
    "sinking evenly from 90% to 10%": lambda start: 0.9 - 0.8 * (start - 1) / DECISIONS,
    "losing a tenth of its rate at each decision": lambda start: 0.9**start,
}


def _cost(results) -> str:
    samples = [samples for _, samples in results]
    return f"samples: median {median(samples):.0f}, 90th percentile {quantiles(samples, n=10)[-1]:.0f}"


def simulations() -> None:
    random = Random(0)
    for before, after, slip in PLANTED:
        decisions = [random.randint(1, DECISIONS) for _ in range(RUNS)]
        results = [bisect(planted(decision, before, after, slip), random) for decision in decisions]
        named = [(found.decision, decision) for (found, _), decision in zip(results, decisions, strict=True)]
        right, wrong = sum(a == b for a, b in named), sum(a not in (b, None) for a, b in named)
        print(
            f"{before:.0%} to {after:.0%}, slips {slip:.0%}: right {right / RUNS:.1%}, another {wrong / RUNS:.1%};",
            _cost(results),
        )
    for name, rate_from in NONE_PLANTED.items():
        results = [bisect(rate_from, random) for _ in range(RUNS)]
        print(f"{name}: names one in {sum(bool(found.decision) for found, _ in results) / RUNS:.1%};", _cost(results))


def overhead() -> None:
    with tempfile.TemporaryDirectory() as folder, HoldingServer(Model()) as server:
        library = Library(Path(folder, "studio.db"))
        id = record(library, server, agent())
        environment = Upstream.at(server.url()).environment(server.url("anthropic"), os.environ)
        alone = median_seconds(lambda: subprocess.run(agent(), env=environment, capture_output=True), SAMPLES)

        def seconds(samples: int) -> float:
            options = ["--db", library.db.path, "--upstream", server.url(), "--from", 2, "--samples", samples, "--yes"]
            start = time.perf_counter()
            run("rerun", id, *options, "--", *agent())
            return time.perf_counter() - start

        one = seconds(1)
        report("The agent alone, for three calls", alone)
        report("A rerun of one sample, with the studio's start", one)
        report("Added to each further sample", (seconds(SAMPLES + 1) - one) / SAMPLES - alone)


if __name__ == "__main__":
    simulations()
    overhead()
