"""Where a transcript's tokens went."""

from collections import Counter

import pandas as pd
import streamlit as st

from studio.analysis.explain.spending import spending
from studio.library import Opened
from studio.text import figures
from studio.ui import links
from studio.ui.charts import bars
from studio.ui.session import library
from studio.ui.text import literal, plain, with_code
from studio.web import palette
from studio.web.outline import preview

_CHARTED_TOOLS = 5
_UNIT = "tokens (estimated)"


def costs(opened: Opened) -> None:
    spent = spending(opened.run, opened.analysis.costs, library().analyst(opened.row.project).settings.prices)
    if not spent.input:
        st.info("This transcript has no decision, so nothing was spent.")
        return
    bill, *reasons = map(literal, spent.explanation)
    st.markdown("  \n".join([f"**{bill}**", *reasons]))
    if copied := figures.copied(opened.row):
        st.caption(literal(f"This includes {copied}. Totals count only the other {figures.cost(opened.row)}."))
    for note in opened.run.transcript.notes:
        st.caption(f"About this log: {with_code(note)}")
    left, right = st.columns(2, gap="large")
    with left:
        names = palette.CONTEXT_NAMES
        kinds = [(names[kind], names[kind], tokens) for kind, tokens in Counter(spent.kinds).most_common() if tokens]
        colours = {names[kind]: colour for kind, colour in palette.CONTEXT.items()}
        bars("Input over the whole run, by kind", _UNIT, kinds, colours, stack=True, legend=False)
    results = _results(opened)
    if results.empty:
        return
    with right:
        colours = {"carried": palette.CONTEXT["results"]}
        tools = [(tool, "carried", tokens) for tool, tokens in _by_tool(results)]
        bars("Carried tokens, by tool", _UNIT, tools, colours, stack=True, legend=False)
    st.markdown("**Every tool result**")
    st.caption("A result is paid for again by every later decision that reads it. Tokens and costs are estimates.")
    _table(opened, results)


def _results(opened: Opened) -> pd.DataFrame:
    calls = [preview(answer.action.call.arguments) if answer.action else "" for answer in opened.run.answers]
    rows = [
        (
            plain(r.tool) or "(unknown)",
            plain(call),
            r.decision,
            r.message_index,
            r.tokens,
            r.rereads,
            r.carried_tokens,
            r.cost_usd,
        )
        for r, call in zip(opened.analysis.costs.results, calls, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["tool", "call", "decision", "message", "tokens", "rereads", "carried", "cost"])
    return frame.astype({"decision": "Int64", "cost": "float"}).sort_values(
        "carried", ascending=False, ignore_index=True
    )


def _by_tool(results: pd.DataFrame) -> list[tuple[str, int]]:
    carried = results.groupby("tool")["carried"].sum().sort_values(ascending=False)
    rows = list(carried[:_CHARTED_TOOLS].items())
    if len(others := carried[_CHARTED_TOOLS:]):
        rows.append((figures.count(len(others), "other tool"), others.sum()))
    return rows


def _table(opened: Opened, results: pd.DataFrame) -> None:
    column = st.column_config
    st.dataframe(
        results,
        hide_index=True,
        row_height=28,
        height=min(400, 38 + 28 * len(results)),
        placeholder="–",
        alt="Tool results by carried tokens",
        column_config={
            "tool": column.ButtonColumn("Tool (click to open)", type="tertiary", alignment="left", key="opened_result"),
            "decision": column.NumberColumn("Decision"),
            "call": column.TextColumn("Arguments", width=260),
            "message": None,
            "tokens": column.NumberColumn("Tokens", format="%,d"),
            "rereads": column.NumberColumn("Rereads"),
            "carried": column.ProgressColumn(
                "Carried tokens",
                format="%,d",
                max_value=int(results["carried"].max()) or 1,
                color=palette.CONTEXT["results"],
            ),
            "cost": column.NumberColumn("Cost", format="$%.5f") if results["cost"].notna().any() else None,
        },
    )
    if click := st.session_state.get("opened_result"):
        links.go("debugger", t=opened.row.id, step=f"m{results['message'][click['row']]}")
