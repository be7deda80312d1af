"""Mends a history in the neutral shape that an emitter wrote carelessly."""

from itertools import compress, count

from importers import neutral
from importers.sources.dialects import ROLES
from importers.sources.tracers.memo import Memo
from importers.values import as_list, as_text, dig
from storage.model import Json, JsonObject


def with_results_restored(history: list[JsonObject]) -> list[JsonObject]:
    """Some integrations log a tool result under the tool's name, or as the assistant's, and drop its id."""
    restored, unanswered = [], 0
    for position, raw in enumerate(history):
        fields = raw if isinstance(raw, dict) else {}
        role = fields.get("role")
        if "tool_calls" in fields and (calls := as_list(fields["tool_calls"])):
            unanswered = len(calls)
        elif role in ("tool", "function"):
            unanswered -= 1
        elif unanswered > 0 and as_text(role).lower() not in ROLES:
            raw = neutral.result(fields.get("tool_call_id"), fields.get("content"), as_text(role))
            unanswered -= 1
        elif unanswered > 0 and role == "assistant" and dig(history, position + 1, "role") != "tool":
            raw, unanswered = neutral.result(dig(raw, "tool_call_id"), dig(raw, "content")), unanswered - 1
        elif role != "assistant":
            unanswered = 0
        restored.append(raw)
    return restored


def with_call_ids_restored(history: list[JsonObject], memo: Memo) -> list[JsonObject]:
    """Some emitters log a past Responses call under its item id, while its result has the call id."""
    restored = list(history)
    for position in compress(count(), memo.each(_has_item_ids, history)):
        raw, calls = history[position], history[position]["tool_calls"]
        ids = [dig(result, "tool_call_id") for result in history[position + 1 : position + 1 + len(calls)]]
        if all(call["id"] not in ids for call in calls) and len(ids) == len(calls) and all(ids):
            renamed = [{**call, "id": id} for call, id in zip(calls, ids, strict=True)]
            restored[position] = {**raw, "tool_calls": renamed}
    return restored


def _has_item_ids(raw: JsonObject) -> bool:
    calls = as_list(dig(raw, "tool_calls"))
    return bool(calls) and all(as_text(dig(call, "id")).startswith("fc_") for call in calls)


def with_replies_joined(history: list[JsonObject]) -> list[JsonObject]:
    """Emitters write each item of a Responses reply as a message. In the neutral shape a reply is one."""
    joined: list[JsonObject] = []
    earlier: JsonObject = {}
    for raw in history:
        may_join = earlier.get("role") == "assistant" or "reasoning_content" in earlier
        if may_join and (both := _as_one(earlier, raw)):
            joined[-1] = earlier = both
        else:
            joined.append(raw)
            earlier = raw if isinstance(raw, dict) else {}
    return joined


def _as_one(earlier: JsonObject, raw: Json) -> JsonObject | None:
    if not isinstance(raw, dict):
        return None
    if earlier.get("role") == "assistant" and raw.get("tool_calls") and not raw.get("content"):
        return {**earlier, "tool_calls": as_list(earlier.get("tool_calls")) + as_list(raw["tool_calls"])}
    only_thought = earlier.get("reasoning_content") and not (earlier.get("content") or earlier.get("tool_calls"))
    if only_thought and raw.get("role") == "assistant":
        return {**raw, "reasoning_content": earlier["reasoning_content"]}
    return None
