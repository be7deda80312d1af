"""The paths that runs take through the tools, and the calls that belong together."""

import streamlit as st

from studio.analysis.health.sequences import PIPELINE_RUNS, PIPELINE_SHARE, is_pipeline
from studio.library.tool_health import Report
from studio.text.figures import count
from studio.ui.tools.checks import sampled
from studio.ui.tools.jumps import Cell, Column, table
from studio.ui.tools.measures import PERCENT, percent

_SHOWN = 8


def paths(report: Report) -> None:
    if not any(tool.totals.calls for tool in report.health.tools.values()):
        st.info("These transcripts call no tools, so they have no paths.")
        return
    _common_paths(report)
    basis = sampled(report, "The evidence for the last two tables")
    _merges(report)
    _parallel(report)
    st.caption(f"Click a figure for its transcripts. {basis}")


def _common_paths(report: Report) -> None:
    health, runs = report.health, len(report.health.runs)
    commonest = len(next((path.runs for path in report.paths if path.detail[0]), ()))
    verdict = {
        True: "This agent could be a fixed pipeline, which is cheaper and easier to test.",
        False: f"That is under {PIPELINE_SHARE:.0%}, so a fixed pipeline would not do.",
        None: f"It takes {PIPELINE_RUNS} runs to judge.",
    }[is_pipeline(commonest, runs)]
    st.markdown(
        f"**Pipeline test** · {commonest:,} of {count(runs, 'run')} take the commonest path of calls. {verdict}"
    )
    rows = []
    for path in report.paths:
        length, steps = path.detail
        written = " → ".join([*steps, *[f"{length - len(steps):,} more"] * (length > len(steps))]) or "(no calls)"
        about, failed = f"runs on the path {written}", path.runs & health.failed
        rows.append(
            {
                "runs": Cell(len(path.runs), path.runs, about),
                "share": Cell(percent(len(path.runs), runs), path.runs, about),
                "failed": Cell(len(failed) if health.failed else None, failed, f"failed {about}"),
                "path": Cell(written, path.runs, about),
            }
        )
    columns = {
        "path": Column("Path (repeats and thinking left out)", str),
        "runs": Column("Runs"),
        "share": Column("Share", PERCENT),
        "failed": Column("Failed runs"),
    }
    table(rows, columns, "paths")


def _merges(report: Report) -> None:
    pairs = report.sample.sequences.pairs()
    candidates = sum(pair.is_merge_candidate for pair in pairs)
    if candidates:
        verdict = f"{count(candidates, 'pair')} of calls nearly always come together, and could be one tool."
    else:
        verdict = f"No two calls nearly always come together.{' These come closest.' * bool(pairs)}"
    st.markdown(f"**Merge candidates** · {verdict}")
    rows = []
    for pair in pairs[: max(candidates, 3)]:
        values = {
            "pair": f"{pair.first} → {pair.second}",
            "times": pair.seen.count,
            "follows": 100 * pair.follows,
            "precedes": 100 * pair.precedes,
            "merge": "yes" if pair.is_merge_candidate else "no",
        }
        rows.append({name: Cell(v, pair.seen.transcripts, f"runs with {values['pair']}") for name, v in values.items()})
    columns = {
        "pair": Column("Calls", str),
        "times": Column("Times"),
        "follows": Column("First is followed by second", PERCENT),
        "precedes": Column("Second comes after first", PERCENT),
        "merge": Column("Candidate", str),
    }
    if rows:
        table(rows, columns, "merges")


def _parallel(report: Report) -> None:
    serial = sorted(report.sample.sequences.serial.items(), key=lambda item: -item[1].count)
    if not serial:
        st.markdown("**Could be parallel** · No independent reads were made one by one.")
        return
    saved = count(sum(seen.count for _, seen in serial), "decision")
    st.markdown(f"**Could be parallel** · {saved} made a read that took nothing from the read before it.")
    rows = []
    for pair, seen in serial[:_SHOWN]:
        values = {"pair": " → ".join(pair), "saved": seen.count, "runs": len(seen.transcripts)}
        rows.append(
            {name: Cell(v, seen.transcripts, f"runs with {values['pair']} one by one") for name, v in values.items()}
        )
    table(rows, {"pair": Column("Calls", str), "saved": Column("Decisions saved"), "runs": Column("Runs")}, "parallel")
