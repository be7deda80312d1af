"""Suggested ceilings on a run, and what each would have stopped."""

import streamlit as st

from studio.analysis.health.ceilings import ENOUGH_RUNS, Bar, Ceiling
from studio.analysis.health.measures import Health
from studio.library.tool_health import Report
from studio.text import figures
from studio.ui.tools.jumps import runs_link
from studio.web import palette

_TITLES = {"decisions": "Decisions", "tokens": "Tokens", "cost_usd": "Cost", "seconds": "Wall clock"}
_UNITS = {"decisions": "decisions", "tokens": "tokens in and out", "cost_usd": "US dollars", "seconds": "seconds"}
_MISSING = {"cost_usd": "The model has no price. Add one in Settings.", "seconds": "The logs have no times."}
_COLOURS = {**palette.OUTCOME, "unknown": palette.SEVERITY["note"]}


def ceilings(report: Report) -> None:
    health = report.health
    if health.failed == health.runs:
        st.info("Every run failed, so there is no successful run to take a ceiling from. Import some that passed.")
        return
    basis = "passed" if health.passed else "are not marked as failed (none is marked as passed)"
    st.caption(
        f"Each ceiling is the 95th percentile of the runs that {basis}. Set all three: decisions, tokens or cost, and "
        "wall clock. When a run reaches one, have it stop and say what it has learned. "
        "A chart's last bar holds all that is beyond it."
    )
    columns = st.container(key="charts-ceilings").columns(4, border=True)
    for column, (measure, ceiling) in zip(columns, report.ceilings.items(), strict=True):
        with column:
            st.metric(_TITLES[measure], _written(ceiling) if ceiling else "unknown")
            if ceiling:
                _effect(ceiling, health)
            else:
                st.caption(_MISSING.get(measure, "No successful run has a decision."))


def _written(ceiling: Ceiling) -> str:
    if ceiling.measure == "cost_usd":
        return figures.dollars(ceiling.value, estimated=ceiling.estimated)
    if ceiling.measure == "seconds":
        return f"{ceiling.value:,.1f} s" if ceiling.value < 120 else f"{ceiling.value / 60:,.1f} min"
    return f"~{figures.tokens(ceiling.value)}" if ceiling.estimated else f"{ceiling.value:,}"


def _effect(ceiling: Ceiling, health: Health) -> None:
    key, stopped = ceiling.measure, ceiling.stopped
    about = f"runs past {_written(ceiling)} ({_UNITS[key]})"
    with st.container(gap=None):
        runs_link(f"Would have stopped {figures.count(len(stopped), 'run')}", stopped, about, key)
        with st.container(horizontal=True):
            for outcome, runs in (("failed", health.failed), ("passed", health.passed)):
                if runs:
                    hit = stopped & runs
                    runs_link(f"{len(hit):,} {outcome}", hit, f"{outcome} {about}", f"{key}-{outcome}")
    _chart(ceiling)
    runs_link(
        f"Taken from {figures.count(len(ceiling.basis), 'run')}", ceiling.basis, "successful runs", f"{key}-basis"
    )
    if len(ceiling.basis) < ENOUGH_RUNS:
        st.caption("That is too few to trust.")


def _chart(ceiling: Ceiling) -> None:
    import altair as alt  # slow to load, and only this tab needs it first
    import pandas as pd

    frame = pd.DataFrame(ceiling.bars, columns=Bar._fields)
    outcomes = [outcome for outcome in _COLOURS if outcome in set(frame["outcome"])]
    unit = _UNITS[ceiling.measure]
    axis = alt.Axis(format="~s" if ceiling.value >= 1000 else ",~f", tickCount=4)
    bars = (
        alt.Chart(frame)
        .mark_bar(orient="vertical")
        .encode(
            x=alt.X("start:Q", bin="binned", title=unit, axis=axis),
            x2="stop:Q",
            y=alt.Y("runs:Q", title="runs", stack=True, axis=alt.Axis(tickMinStep=1, format="~s")),
            color=alt.Color(
                "outcome:N",
                scale=alt.Scale(domain=outcomes, range=[_COLOURS[outcome] for outcome in outcomes]),
                legend=None if outcomes == ["unknown"] else alt.Legend(orient="top", title=None),
            ),
            tooltip=["outcome:N", "runs:Q", alt.Tooltip("stop:Q", title=f"{unit}, up to", format=",.3~r")],
        )
    )
    line = alt.Chart(pd.DataFrame({"at": [ceiling.value]})).mark_rule(color=palette.ACCENT, size=2, strokeDash=[4, 3])
    chart = (bars + line.encode(x="at:Q")).properties(description=f"Runs by {unit}, with the ceiling")
    st.altair_chart(chart, height=260)
