"""Cuts a tool result to a budget, the way a well-made tool would: at a whole row, saying what is left."""

from bisect import bisect_right
from collections.abc import Callable

from importers.values import as_dict, parsed
from storage.model import Json, to_json
from studio.analysis.costs.tokens import count
from studio.replay.edits.model import EVERY_TOOL, Edits

PRUNED = "[Pruned to save space. Call the tool again if this is needed.]"
_MAX_CHARS_PER_TOKEN = 16


def trimmed_for(edits: Edits, tool: str, text: str) -> str:
    """A result of the tool with this recorded name, under the edits' budget for it."""
    budget = edits.trim_results.get(tool) or edits.trim_results.get(EVERY_TOOL)
    return trimmed(text, budget) if budget else text


def trimmed(text: str, budget: int) -> str:
    if len(text) <= budget // 4 or (size := count(text)) <= budget:
        return text
    value = parsed(text)
    lists = {key: item for key, item in as_dict(value).items() if isinstance(item, list)}
    key = max(lists, key=lambda name: len(to_json(lists[name])), default=None)
    rows: list[Json] = lists[key] if key is not None else value if isinstance(value, list) else []

    def first_rows(shown: int) -> str:
        body = rows[:shown] if key is None else {**value, key: rows[:shown]}
        return f"{to_json(body)}\n[Showing {shown:,} of {len(rows):,} rows. Narrow the request to see the rest.]"

    def first_chars(shown: int) -> str:
        return f"{text[:shown]}\n[Cut from {size:,} tokens. Narrow the request to see the rest.]"

    if shown := _most(first_rows, min(len(rows), budget), budget):
        return first_rows(shown)
    return first_chars(_most(first_chars, min(len(text), budget * _MAX_CHARS_PER_TOKEN), budget))


def _most(render: Callable[[int], str], limit: int, budget: int) -> int:
    return bisect_right(range(1, limit + 1), budget, key=lambda shown: count(render(shown)))
