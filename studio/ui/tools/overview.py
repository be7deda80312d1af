"""What to fix first, and every tool's measures."""

from collections.abc import Callable
from heapq import nlargest

import streamlit as st

from studio.analysis.health.measures import INVALID_ALERT, Health, ToolHealth, percentile
from studio.analysis.lint.wording import listed
from studio.figures import count
from studio.tool_health import Report
from studio.ui import links, palette
from studio.ui.text import literal
from studio.ui.tools import measures
from studio.ui.tools.jumps import Cell, edit_button, runs_link, table

_SHOWN, _SHOWN_REASONS, _CHARTED, _TABLED = 3, 3, 8, 500


def overview(report: Report) -> None:
    health = report.health
    if not health.tools:
        st.info("These transcripts offer and call no tools, so there is nothing to measure here. See Ceilings.")
        return
    _fix_first(report)
    st.markdown("**Every tool**")
    _table(health)
    _charts(health)


def _fix_first(report: Report) -> None:
    health = report.health
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.markdown("##### Fix first", width="content", anchors=False)
        runs_link(count(len(health.runs), "run"), health.runs, "all runs", "all")
        if health.failed or health.passed:
            runs_link(f"{len(health.failed):,} failed", health.failed, "failed runs", "failed")
            runs_link(f"{len(health.passed):,} passed", health.passed, "passed runs", "passed")
    for rank, tool in enumerate(health.troubled[:_SHOWN], 1):
        _troubled(report, rank, tool)
    _worst_lint(report)
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        if health.troubled and health.failed:
            said = (
                "Ranked by failed runs beyond what passed runs predict. That is a lead, not a cause: replay to test it."
            )
        elif health.troubled:
            said = "Ranked by runs with an error or a finding, since no run is marked as failed."
        else:
            said = "No tool returned an error or has a warning. That does not mean that the runs were right."
        st.caption(said, width="content")
        if unexplained := health.unexplained:
            label = f"{count(len(unexplained), 'failed run')} with no tool trouble: read them"
            runs_link(label, unexplained, "failed runs with no tool trouble", "unexplained")


def _troubled(report: Report, rank: int, tool: ToolHealth) -> None:
    health, totals, name = report.health, tool.totals, tool.name
    with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"lead-{rank}"):
        with st.container(gap=None):
            with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                st.markdown(f"**{rank}. {literal(name)}** has trouble in", width="content")
                groups = {"failed": health.failed, "passed": health.passed} if health.failed else {"all": health.runs}
                for outcome, runs in groups.items():
                    hit, kind = tool.trouble & runs, "runs" if outcome == "all" else f"{outcome} runs"
                    if runs:
                        label = f"{len(hit):,} of {len(runs):,} {kind}"
                        runs_link(label, hit, f"{kind} with trouble in {name}", f"{outcome}-{rank}")
            with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                if totals.errors:
                    label = f"{palette.SYMBOL['error']} an error in {totals.errors:,} of {count(totals.calls, 'call')}"
                    runs_link(label, totals.error_runs, f"runs with an error from {name}", f"errors-{rank}")
                for at, found in enumerate([f for f in tool.findings if f.severity != "note"][:_SHOWN_REASONS]):
                    label = f"{palette.SYMBOL[found.severity]} {found.rule} in {count(len(found.runs), 'run')}"
                    runs_link(label, found.runs, f"runs with {found.rule} in {name}", f"rule-{rank}-{at}")
        edit_button(report, name, f"edit-{rank}", primary=rank == 1)


def _worst_lint(report: Report) -> None:
    if not report.health.lists:
        st.caption(
            "The logs have no tool definitions, so lint and argument checks are off. Attach them in Transcripts."
        )
    if not (serious := [finding for finding in report.static_lint if finding.severity != "note"]):
        return
    worst = serious[0]
    with st.container(border=True, horizontal=True, vertical_alignment="center", key="lead-lint"):
        st.markdown(f"{palette.SYMBOL[worst.severity]} **{worst.rule}** {literal(worst.message)}")
        if len(serious) > 1:
            links.link(f":primary[{len(serious) - 1:,} more from lint]", "tools", view="Lint")
        if tool := report.tool_at_fault(worst):
            edit_button(report, tool, "edit-lint", primary=not report.health.troubled)


def _table(health: Health) -> None:
    tools = list(health.tools.values())
    rows = [
        {"tool": Cell(tool.name), **measures.cells(tool.totals, tool.name, health.failed, tool.with_rule("loop"))}
        for tool in tools[:_TABLED]
    ]
    columns = {"tool": st.column_config.TextColumn("Tool", pinned=True), **measures.COLUMNS}
    if (clicked := table(rows, columns, "tools", "Measures of each tool")) and clicked.value in health.tools:
        links.go("tools", view="Tool", tool=clicked.value)
    notes = ["Click a name for its versions, or a figure for its transcripts. Replays are not counted."]
    if len(tools) > _TABLED:
        notes.append(f"These are the {_TABLED} most called of {len(tools):,}.")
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
        measures.bars("Input paid for, over all runs", "tokens (estimated)", rows, colours, stack=True)
