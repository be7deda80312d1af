"""What to fix first, and every tool's measures."""

from collections.abc import Callable
from heapq import nlargest

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from studio.analysis.health.measures import INVALID_ALERT, Health, ToolHealth, percentile
from studio.analysis.lint.wording import clipped, listed
from studio.figures import count
from studio.tool_health import Report
from studio.ui import charts, links, markup, palette, parts
from studio.ui.text import literal
from studio.ui.tools import measures
from studio.ui.tools.jumps import Cell, Column, edit_button, finding_link, runs_link, selection, table

_SHOWN, _SHOWN_REASONS, _CHARTED = 3, 3, 8


def overview(report: Report) -> None:
    health = report.health
    if not health.tools:
        st.info("These transcripts offer and call no tools, so there is nothing to measure here. See Ceilings.")
        return
    with st.container(gap="xsmall"):
        _fix_first(report)
    _table(health)
    _charts(health)


def _line() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="center", gap="xsmall")


def _fix_first(report: Report) -> None:
    health = report.health
    with _line():
        st.markdown("**Fix first**, in", width="content")
        runs_link(count(len(health.runs), "run"), health.runs, "all runs", "all")
        for outcome, runs in (("failed", health.failed), ("passed", health.passed)):
            if runs:
                runs_link(f"· {len(runs):,} {outcome}", runs, f"{outcome} runs", outcome)
    for rank, tool in enumerate(health.troubled[:_SHOWN], 1):
        _troubled(report, rank, tool)
    _worst_lint(report)
    if unexplained := health.unexplained:
        with _line():
            label = f"{len(unexplained):,} of {count(len(health.failed), 'failed run')}"
            runs_link(label, unexplained, "failed runs with no tool trouble", "unexplained")
            st.markdown("had no tool error or warning. No rule explains those, so", width="content")
            if st.button(":blue[read them in a review]", type="tertiary"):
                links.go("review", new=1, set=selection(unexplained, "failed runs with no tool trouble"))
    if not health.troubled:
        st.caption("No tool returned an error or has a warning. That does not mean that the runs were right.")
    elif health.failed:
        st.caption(
            "Ranked by failed runs, less so where passed runs have the trouble too. Only a replay shows a cause."
        )
    else:
        st.caption("Ranked by runs with an error or a warning, since no run is marked as failed.")


def _troubled(report: Report, rank: int, tool: ToolHealth) -> None:
    health, totals, name = report.health, tool.totals, tool.name
    with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"lead-{rank}"):
        with st.container(gap=None):
            with _line():
                st.markdown(f"**{rank}. {literal(name)}** has trouble in", width="content")
                groups = {"failed runs": health.failed, "passed runs": health.passed}
                for kind, runs in (groups if tool.trouble & health.failed else {"runs": health.runs}).items():
                    if runs:
                        label = (
                            f"{'and ' * (kind == 'passed runs')}{len(tool.trouble & runs):,} of {len(runs):,} {kind}"
                        )
                        runs_link(label, tool.trouble & runs, f"{kind} with trouble in {name}", f"{kind}-{rank}")
            with st.container(horizontal=True, gap="small"):
                if totals.errors:
                    label = f"{parts.badge('error', 'error')} in {totals.errors:,} of {count(totals.calls, 'call')}"
                    runs_link(label, totals.error_runs, f"runs with an error from {name}", f"errors-{rank}")
                for found in tool.warnings[:_SHOWN_REASONS]:
                    finding_link(found, f"rule-{rank}")
            notes = (
                [f"Such as “{literal(clipped(error, 160).rstrip('.'))}”."]
                if (error := report.typical_error(name))
                else []
            )
            if len(tool.versions) > 1 and (newest := tool.versions[-1].totals.runs):
                notes.append(
                    f"Newest version: trouble in {len(tool.trouble & newest):,} of {count(len(newest), 'run')}."
                )
            if notes:
                st.caption(" ".join(notes))
        edit_button(report, name, f"edit-{rank}", "primary" if rank == 1 else "secondary")


def _worst_lint(report: Report) -> None:
    if not report.health.lists:
        st.caption(
            "The logs have no tool definitions, so lint and argument checks are off. Attach them in Transcripts."
        )
    if not (serious := [finding for finding in report.static_lint if finding.severity != "note"]):
        return
    worst = serious[0]
    with st.container(border=True, horizontal=True, vertical_alignment="center", key="lead-lint"):
        with st.container(gap=None):
            st.markdown(f"**In the definitions:** {parts.finding(worst)}")
            if more := len(serious) - 1:
                # A link to the page that is already open would leave its tabs as they are.
                label = f":blue[{more:,} more from lint]"
                st.button(label, type="tertiary", on_click=st.session_state.update, args=[{"tab": "Lint"}])
        if tool := report.tool_at_fault(worst):
            edit_button(report, tool, "edit-lint", "secondary" if report.health.troubled else "primary")


def _table(health: Health) -> None:
    tools = list(health.tools.values())
    rows = [
        {"tool": Cell(tool.name), **measures.cells(tool.totals, tool.name, health.failed, tool.with_rule("loop"))}
        for tool in tools
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Every tool**", width="stretch")
        sort = st.selectbox(
            "Sort the tools",
            list(measures.COLUMNS),
            format_func=lambda key: f"By {measures.COLUMNS[key].title.lower()}",
            key="sort_tools",
            label_visibility="collapsed",
            width=200,
        )
    named = Column("Tool", lambda name: markup.link(name, "tools", tab="Tool", tool=name))
    table(sorted(rows, key=lambda row: -(row[sort].value or 0)), {"tool": named, **measures.COLUMNS}, "tools")
    notes = ["Click a name for its versions, or a figure for its transcripts. Replays are not counted."]
    if unused := [tool.name for tool in tools if not tool.totals.calls]:
        notes.append(f"Never called: {literal(listed(unused, 10))}.")
    st.caption(" ".join(notes))
    if over := [tool.name for tool in tools if tool.totals.invalid > INVALID_ALERT * tool.totals.checked]:
        st.warning(f"Over {INVALID_ALERT:.0%} of calls have invalid arguments: {literal(listed(over, 10))}.")


def _charts(health: Health) -> None:
    def top(key: Callable[[ToolHealth], float]) -> list[ToolHealth]:
        return [tool for tool in nlargest(_CHARTED, health.tools.values(), key) if key(tool)]

    errors, sizes, costs = st.columns(3, gap="medium")
    with errors:
        worst = top(lambda tool: (tool.totals.errors + tool.totals.invalid) / (tool.totals.calls or 1))
        measures.error_chart({tool.name: tool.totals for tool in worst})
    with sizes:
        measures.size_chart(
            {tool.name: tool.totals for tool in top(lambda tool: percentile(tool.totals.sizes, 95) or 0)}
        )
    with costs:
        rows = [
            (tool.name, series, tokens)
            for tool in top(lambda tool: tool.totals.carried_tokens + tool.definition_tokens)
            for series, tokens in (("results", tool.totals.carried_tokens), ("definition", tool.definition_tokens))
        ]
        colours = {"results": palette.CONTEXT["results"], "definition": palette.CONTEXT["tools"]}
        charts.bars("Input paid for, over all runs", "tokens (estimated)", rows, colours, stack=True)
