"""Error of the input estimate against reported usage, which the estimate does not see.

    python benchmarks/token_estimates.py LOG...

Each log is measured in two halves. The constants in `studio/analysis/estimates.py` were fitted on the first.
"""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from importers.files import from_paths
from importers.reading import read
from importers.values import as_text, dig
from studio.analysis.costs.attribution import costs
from studio.analysis.run import Run


def is_held_out(run: Run) -> bool:
    """By the recording that a call came from, so that the calls of one test stay on one side."""
    source = as_text(dig(run.transcript.metadata, "source", "path")) or run.title
    return zlib.crc32(source.encode(errors="replace")) % 2 == 1


def errors(log: Path) -> Iterator[tuple[bool, float]]:
    """For each call that reports usage: whether it is held out, and the estimate's relative error."""
    for found in read(from_paths([log]), []):
        run = Run(found.transcript)
        for decision, cost in zip(run.transcript.decisions, costs(run, {}).decisions, strict=True):
            if decision.usage and decision.usage.input:
                yield is_held_out(run), abs(cost.estimate / decision.usage.input - 1)


def _summary(values: list[float]) -> str:
    if len(values) < 2:
        return "too few calls"
    return f"{median(values):.1%} / {quantiles(values, n=20, method='inclusive')[-1]:.0%} ({len(values)})"


def main() -> None:
    print("| Log | Fitted half: median / p95 (calls) | Held-out half | All |\n|---|---|---|---|")
    for log in map(Path, sys.argv[1:]):
        measured = list(errors(log))
        halves = ([error for held, error in measured if held in side] for side in ({False}, {True}, {False, True}))
        print(f"| {log.stem} | {' | '.join(map(_summary, halves))} |")


if __name__ == "__main__":
    main()
