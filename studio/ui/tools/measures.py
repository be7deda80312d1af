"""The columns and charts that tools and versions share."""

from collections.abc import Iterable, Mapping

import altair as alt
import pandas as pd
import streamlit as st

from storage.tool_measures import Runs, Totals
from studio.analysis.health.measures import INVALID_ALERT, percentile, rate
from studio.ui import palette
from studio.ui.text import plain
from studio.ui.tools.jumps import Cell

_number = st.column_config.NumberColumn
COLUMNS = {
    "calls": _number("Calls", format="%,d"),
    "runs": _number("Runs", format="%,d", help="Runs that called it"),
    "failed": _number("Failed runs", format="%,d", help="Of those runs, the ones whose outcome is failed"),
    "errors": _number("Errors", format="%.1f%%", help="Calls whose result is an error"),
    "invalid": _number(
        "Invalid args",
        format="%.1f%%",
        help=f"Of the calls with a schema to check. Above {INVALID_ALERT:.0%} needs fixing",
    ),
    "loops": _number("Loops", format="%,d", help="Runs with a loop finding"),
    "p50": _number("Result p50", format="~%,d", help="Tokens in the median result, estimated"),
    "p95": _number("Result p95", format="~%,d", help="Tokens in a result at the 95th percentile, estimated"),
    "carried": _number("Carried tokens", format="~%,d", help="Each result's tokens × the decisions that read it"),
    "cost": _number("Carried cost", format="~$%.4f", help="Empty if any of the runs has no price"),
}


def percent(part: int, whole: int) -> float | None:
    return None if (share := rate(part, whole)) is None else 100 * share


def cells(totals: Totals, subject: str, failed: Runs, loops: Runs) -> dict[str, Cell]:
    def used(value: object) -> Cell:
        return Cell(value, totals.runs, f"runs that used {subject}")

    failures = totals.runs & failed
    return {
        "calls": used(totals.calls),
        "runs": used(len(totals.runs)),
        "failed": Cell(len(failures) if failed else None, failures, f"failed runs that used {subject}"),
        "errors": Cell(percent(totals.errors, totals.calls), totals.error_runs, f"runs with an error from {subject}"),
        "invalid": Cell(
            percent(totals.invalid, totals.checked), totals.invalid_runs, f"runs with invalid arguments for {subject}"
        ),
        "loops": Cell(len(loops), loops, f"runs with a loop in {subject}"),
        "p50": used(percentile(totals.sizes, 50)),
        "p95": used(percentile(totals.sizes, 95)),
        "carried": used(totals.carried_tokens),
        "cost": used(totals.carried_usd),
    }


def bars(
    title: str,
    unit: str,
    rows: Iterable[tuple[str, str, float | None]],
    colours: dict[str, str],
    *,
    stack: bool = False,
) -> None:
    """Horizontal bars from rows of name, series and value, in the order given."""
    frame = pd.DataFrame([(plain(name), *rest) for name, *rest in rows], columns=["name", "series", "value"]).dropna()
    st.markdown(f"**{title}**")
    if not frame["value"].any():
        st.caption("None in these runs.")
        return
    chart = (
        alt.Chart(frame, description=title)
        .mark_bar(cornerRadiusEnd=2)
        .encode(
            x=alt.X(
                "value:Q",
                title=unit,
                axis=alt.Axis(format="~s" if frame["value"].max() >= 1000 else ",~f", tickCount=5),
            ),
            y=alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=190, labelOverlap=False)),
            color=alt.Color(
                "series:N",
                scale=alt.Scale(domain=list(colours), range=list(colours.values())),
                legend=alt.Legend(orient="top", title=None),
            ),
            tooltip=["name:N", "series:N", alt.Tooltip("value:Q", title=unit, format=",.1~f")],
        )
    )
    grouped = chart.encode(yOffset=alt.YOffset("series:N", sort=list(colours)))
    st.altair_chart(chart if stack else grouped, height=140 + 26 * frame["name"].nunique())


def error_chart(named: Mapping[str, Totals]) -> None:
    rows = [
        (name, series, percent(part, whole))
        for name, totals in named.items()
        for series, part, whole in (
            ("error result", totals.errors, totals.calls),
            ("invalid arguments", totals.invalid, totals.checked),
        )
    ]
    colours = {"error result": palette.SEVERITY["error"], "invalid arguments": palette.SEVERITY["warning"]}
    bars("Calls that went wrong", "% of calls", rows, colours)


def size_chart(named: Mapping[str, Totals]) -> None:
    rows = [(name, f"p{p}", percentile(totals.sizes, p)) for name, totals in named.items() for p in (50, 95)]
    colours = {"p50": palette.CONTEXT["results"], "p95": palette.CONTEXT["system"]}
    bars("Size of a result", "tokens (estimated)", rows, colours)
