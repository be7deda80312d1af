"""The list's filter and order, to and from the address. The debugger's next and previous follow them too."""

from collections.abc import Mapping

from storage.listing import SORTS, Filter
from studio.ui import links
from studio.ui.session import project

PARAMS = ("search", "outcome", "rule", "tool", "model", "task", "field", "min_decisions", "min_cost", "set", "sort")


def _number(text: str) -> float:
    try:
        return max(0.0, min(float(text), 1e12))
    except ValueError:
        return 0.0


def from_params(params: Mapping[str, str]) -> tuple[Filter, str]:
    key, has_field, value = params.get("field", "").partition("=")
    wanted = Filter(
        project(),
        search=params.get("search", ""),
        outcome=params.get("outcome"),
        rule=params.get("rule"),
        tool=params.get("tool"),
        model=params.get("model"),
        task=params.get("task"),
        field=(key.strip(), value.strip()) if has_field else None,
        min_decisions=int(_number(params.get("min_decisions", ""))),
        min_cost=_number(params.get("min_cost", "")),
        ids=links.selected(params["set"])[1] if params.get("set") else None,
        replays=bool(params.get("set")),
    )
    return wanted, params["sort"] if params.get("sort") in SORTS else SORTS[0]
