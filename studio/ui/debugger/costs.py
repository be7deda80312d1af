"""Where a transcript's tokens went."""

import altair as alt
import pandas as pd
import streamlit as st

from studio import figures
from studio.analysis.spending import Spending, spending
from studio.library import Opened
from studio.ui import links, palette
from studio.ui.text import literal, plain
from studio.web.outline import preview

_CHARTED_TOOLS = 8


def costs(opened: Opened) -> None:
    spent = spending(opened.run, opened.analysis.costs)
    if not spent.input:
        st.info("This transcript has no decision, so nothing was spent.")
        return
    st.markdown(" ".join(map(literal, spent.explanation)))
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**Input over the whole run, by kind**")
        st.altair_chart(_by_kind(spent), height=210)
    results = _results(opened)
    if results.empty:
        return
    with right:
        st.markdown("**Carried tokens, by tool**")
        st.altair_chart(_by_tool(results), height=210)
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


def _bars(frame: pd.DataFrame, colour: alt.Color | alt.ColorValue, alt_text: str) -> alt.Chart:
    chart: alt.Chart = (
        alt.Chart(frame, description=alt_text)
        .mark_bar(cornerRadiusEnd=2, height={"band": 0.7})
        .encode(
            x=alt.X("tokens:Q", title="tokens (estimated)", axis=alt.Axis(format="~s", tickCount=5)),
            y=alt.Y("name:N", title=None, sort="-x", axis=alt.Axis(labelLimit=220, labelOverlap=False)),
            color=colour,
            tooltip=["name:N", alt.Tooltip("tokens:Q", format=",")],
        )
    )
    return chart


def _by_kind(spent: Spending) -> alt.Chart:
    rows = [
        (palette.CONTEXT_NAMES[kind], tokens, palette.CONTEXT[kind]) for kind, tokens in spent.kinds.items() if tokens
    ]
    frame = pd.DataFrame(rows, columns=["name", "tokens", "colour"])
    return _bars(frame, alt.Color("colour:N", scale=None), "Input tokens by kind")


def _by_tool(results: pd.DataFrame) -> alt.Chart:
    carried = results.groupby("tool")["carried"].sum().sort_values(ascending=False)
    rows = list(carried[:_CHARTED_TOOLS].items())
    if len(others := carried[_CHARTED_TOOLS:]):
        rows.append((figures.count(len(others), "other tool"), others.sum()))
    frame = pd.DataFrame(rows, columns=["name", "tokens"])
    return _bars(frame, alt.ColorValue(palette.CONTEXT["results"]), "Carried tokens by tool")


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
            "call": column.TextColumn("Arguments", width="large"),
            "message": None,
            "tokens": column.NumberColumn("Tokens", format="%,d"),
            "rereads": column.NumberColumn("Rereads"),
            "carried": column.ProgressColumn(
                "Carried tokens",
                format="%,d",
                max_value=int(results["carried"].max()) or 1,
                color=palette.CONTEXT["results"],
            ),
            "cost": column.NumberColumn("Cost", format="$%.4f") if results["cost"].notna().any() else None,
        },
    )
    if click := st.session_state.get("opened_result"):
        links.go("debugger", t=opened.row.id, step=f"m{results['message'][click['row']]}")
