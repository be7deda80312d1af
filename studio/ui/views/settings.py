"""Model endpoints, prices, budgets, live tools and sharing."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import streamlit as st

from storage import findings, listing, tool_use
from studio.analysis.costs import prices
from studio.analysis.costs.prices import Rates
from studio.analysis.evidence.effects import tool_writes
from studio.ui import links
from studio.ui.replay import endpoints, live_tools
from studio.ui.review import sharing
from studio.ui.session import library, project
from studio.ui.text import literal

_RATES = {"input": "Input", "output": "Output", "cache_read": "Cache read", "cache_write": "Cache write"}


def page() -> None:
    sections: dict[str, Callable[[], None]] = {
        "Model endpoints": endpoints.section,
        "Prices": _prices,
        "Budgets and rules": _rules,
        "Live tools": live_tools.section,
        "Sharing": sharing.section,
    }
    tabs = links.tabs("section", list(sections))
    for tab, draw in zip(tabs, sections.values(), strict=True):
        if tab.open:
            with tab, st.container(width=980):
                draw()
    st.caption(f"Everything is kept in {literal(str(library().db.path))}.")


def _as_typed(rates: Rates) -> dict[str, float | None]:
    """A cache price that only follows the input price stays empty, so that it goes on following it."""
    prices = {key: getattr(rates, key) for key in _RATES}
    return {key: None if key.startswith("cache") and price == rates.input else price for key, price in prices.items()}


def _prices() -> None:
    chosen = library().analyst(project()).settings
    st.caption(
        "Dollars per million tokens, for this project. Your prices come before the built-in list. "
        "An empty cache price means the input price."
    )
    unpriced = [m for m in listing.models(library().db, project()) if not prices.rates(m, 0, None, chosen.prices)]
    rows = [{"model": model, **_as_typed(rates)} for model, rates in chosen.prices.items()]
    frame = pd.DataFrame([*rows, *({"model": model} for model in unpriced)], columns=["model", *_RATES])
    columns = {key: st.column_config.NumberColumn(name, min_value=0.0, format="$%g") for key, name in _RATES.items()}
    edited = st.data_editor(
        frame.astype({"model": "str", **dict.fromkeys(_RATES, "float")}),
        num_rows="dynamic",
        hide_index=True,
        placeholder="–",
        column_config={"model": st.column_config.TextColumn("Model, as the logs name it"), **columns},
    )
    if st.button("Save prices", type="primary"):
        own = {}
        for row in edited.dropna(subset=["model"]).dropna(subset=list(_RATES), how="all").itertuples():
            if pd.isna(row.input) or pd.isna(row.output):
                st.error(f"{literal(row.model)} needs both an input and an output price. Nothing was saved.")
                return
            read, write = (row.input if pd.isna(rate) else rate for rate in (row.cache_read, row.cache_write))
            own[row.model.strip()] = Rates(row.input, row.output, read, write, write)
        library().configure(project(), replace(chosen, prices=own))
        st.success("Saved. Costs are worked out again as you open the list or a transcript.")


def _rules() -> None:
    db, chosen = library().db, library().analyst(project()).settings
    budget = st.number_input("Budget for one tool result, in tokens", 1, 10**7, chosen.result_budget, 500, width=300)
    tools = sorted({*tool_use.called_tools(db, project()), *chosen.tool_budgets, *chosen.writes})
    st.caption("Rules need to know which tools change things. They guess from names and descriptions, unless you say.")
    frame = pd.DataFrame(
        {
            "tool": tools,
            "guess": ["writes" if tool_writes(tool, None, {}) else "reads" for tool in tools],
            "effect": [{True: "writes", False: "reads", None: None}[chosen.writes.get(tool)] for tool in tools],
            "budget": pd.array([chosen.tool_budgets.get(tool) for tool in tools], dtype="Int64"),
        }
    )
    edited = st.data_editor(
        frame.astype({"tool": "str", "guess": "str", "effect": "str"}),
        hide_index=True,
        disabled=["tool", "guess"],
        placeholder="–",
        column_config={
            "tool": "Tool",
            "guess": "Guess from its name",
            "effect": st.column_config.SelectboxColumn("What it really does", options=["writes", "reads"]),
            "budget": st.column_config.NumberColumn("Its own budget, in tokens", min_value=1, step=1),
        },
    ).set_index("tool")
    if st.button("Save", type="primary"):
        writes = {tool: effect == "writes" for tool, effect in edited["effect"].dropna().items()}
        budgets = {tool: int(tokens) for tool, tokens in edited["budget"].dropna().items()}
        library().configure(project(), replace(chosen, result_budget=budget, tool_budgets=budgets, writes=writes))
        st.success("Saved. Findings are worked out again as you open the list or a transcript.")

    if mutes := findings.mutes(db, project()):
        st.subheader("Muted rules", anchor=False)
    for number, (rule, tool) in enumerate(mutes):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Unmute", f"unmute{number}", on_click=findings.set_muted, args=(db, project(), rule, tool, False))
            st.markdown(f"{literal(rule)} for {literal(tool)}")
