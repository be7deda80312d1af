"""The list's filter and order, to and from the address."""

from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode

import streamlit as st

from storage.listing import SORTS, Filter, Picked
from studio.ui import links
from studio.ui.session import library, project
from studio.ui.text import plain

PARAMS = (
    *("search", "outcome", "rule", "tool", "model", "file", "task", "field", "min_decisions", "min_cost"),
    *("where", "since", "until", "min_seconds", "max_seconds"),
    *("set", "about", "sort"),  # `links.selection` makes the first two
    "failure",  # a group of the Failures page, by a key of `Comparison.members`
)


def _number(text: str) -> float:
    try:
        return max(0.0, min(float(text), 1e12))
    except ValueError:
        return 0.0


def params(without: Sequence[str] = ()) -> dict[str, str]:
    """The filter's part of the address."""
    address = st.query_params.to_dict()  # once, since each look at it is slow
    return {name: address[name] for name in PARAMS if name in address and name not in without}


def where(params: Mapping[str, str]) -> list[tuple[str, str]]:
    """The address holds these conditions as a query of their own: `version=2&user=ana`."""
    return parse_qsl(params.get("where", ""), keep_blank_values=True)


def about(params: Mapping[str, str]) -> str:
    """What the selection in the address holds."""
    return params.get("about", "")[:200] or "a saved selection"


def _failure_group(key: str) -> Picked:
    from studio.library import failures

    return failures.current(library(), project()).members(key)


def from_params(params: Mapping[str, str]) -> tuple[Filter, str]:
    key, has_field, value = params.get("field", "").partition("=")
    wanted = Filter(
        project(),
        search=params.get("search", ""),
        outcome=params.get("outcome"),
        rule=params.get("rule"),
        tool=params.get("tool"),
        model=params.get("model"),
        task=params.get("task", "").strip() or None,
        file=params.get("file"),
        metadata="" if has_field else key,
        where=(*where(params), *([(key.strip(), value.strip())] if has_field else [])),
        since=params.get("since", "").strip() or None,
        until=params.get("until", "").strip() or None,
        min_seconds=_number(params.get("min_seconds", "")),
        max_seconds=_number(params["max_seconds"]) if params.get("max_seconds") else None,
        min_decisions=int(_number(params.get("min_decisions", ""))),
        min_cost=_number(params.get("min_cost", "")),
        ids=links.selected(params["set"]) if params.get("set") else None,
        among=_failure_group(params["failure"]) if params.get("failure") else None,
        replays=bool(params.get("set")),
    )
    return wanted, params["sort"] if params.get("sort") in SORTS else SORTS[0]


def to_params(wanted: Filter) -> dict[str, object]:
    """The address of the page's own filter after tags or a model have been added to it."""
    kept = {name: value for name, value in params().items() if not (name == "field" and "=" in value)}
    return {
        **kept,
        "where": urlencode([(plain(key), plain(value)) for key, value in wanted.where]),
        "model": wanted.model,
    }
