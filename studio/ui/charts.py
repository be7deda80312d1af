"""The bar chart that pages share. Its libraries are slow to load, so what is above it is drawn first."""

from collections.abc import Iterable

import streamlit as st

from studio.ui.text import plain


def bars(
    title: str,
    unit: str,
    rows: Iterable[tuple[str, str, float | None]],
    colours: dict[str, str],
    *,
    stack: bool = False,
    legend: bool = True,
) -> None:
    """Horizontal bars from rows of name, series and value, in the order given. `colours` is by series."""
    import altair as alt
    import pandas as pd

    frame = pd.DataFrame([(plain(name), *rest) for name, *rest in rows], columns=["name", "series", "value"]).dropna()
    st.markdown(f"**{title}**")
    if not frame["value"].any():
        st.caption("None in these runs.")
        return
    colours = {series: colour for series, colour in colours.items() if frame["value"][frame["series"] == series].any()}
    frame = frame[frame["series"].isin(colours)]
    axis = alt.Axis(format="~s" if frame["value"].max() >= 1000 else ",~f", tickCount=5)
    chart = (
        alt.Chart(frame, description=title)
        .mark_bar(cornerRadiusEnd=2)
        .encode(
            x=alt.X("value:Q", title=unit, axis=axis),
            y=alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=190, labelOverlap=False)),
            color=alt.Color(
                "series:N",
                scale=alt.Scale(domain=list(colours), range=list(colours.values())),
                legend=alt.Legend(orient="top", title=None) if legend else None,
            ),
            tooltip=["name:N", "series:N", alt.Tooltip("value:Q", title=unit, format=",.1~f")],
        )
    )
    grouped = chart.encode(yOffset=alt.YOffset("series:N", sort=list(colours)))
    st.altair_chart(chart if stack else grouped, height=90 + 50 * legend + 26 * frame["name"].nunique())
