"""The settings of an Anthropic Messages request."""

from importers.values import dig, without
from storage.model import JsonObject
from studio.providers.draft import Draft
from studio.providers.models import SAMPLING
from studio.providers.recorded_settings import RecordedSettings, ToolChoice

_DEFAULT_MAX_TOKENS = 4096


def translated(recorded: RecordedSettings) -> JsonObject:
    return {
        "max_tokens": recorded.output_limit(),
        **recorded.sampling(),
        "stop_sequences": recorded.stop_sequences(),
        "tool_choice": _tool_choice(*recorded.tool_choice()),
    }


def _tool_choice(choice: ToolChoice | None, serial: bool) -> JsonObject | None:
    if choice is None and not serial:
        return None
    choice = choice or ToolChoice("auto")
    written: JsonObject = {"type": "any" if choice.mode == "required" else choice.mode}
    if choice.tool:
        written["name"] = choice.tool
    if serial and choice.mode != "none":
        written["disable_parallel_tool_use"] = True
    return written


def fit(draft: Draft) -> None:
    body = draft.body
    if draft.edited_settings.isdisjoint(SAMPLING) or not all(model.sampling for model in draft.models):
        for key in SAMPLING:
            draft.drop(key, "Anthropic's API no longer takes it.")
    if body.get("max_tokens") is None:
        limit = _DEFAULT_MAX_TOKENS + (dig(body, "thinking", "budget_tokens") or 0)
        draft.force("max_tokens", limit, f"Set 'max_tokens' to {limit:,}, as this API requires a limit.")
    if draft.proven:
        return
    _fit_thinking(draft)
    if dig(body, "tool_choice", "type") in ("any", "tool") and not all(m.forced_tool_choice for m in draft.models):
        auto = without(body["tool_choice"], "name") | {"type": "auto"}
        draft.force("tool_choice", auto, "Left the choice of tool to the model, which refuses to be forced.")


def _fit_thinking(draft: Draft) -> None:
    def all_take(kind: str) -> bool:
        return all(kind in model.thinking for model in draft.models)

    kind = dig(draft.body, "thinking", "type")
    if kind not in ("enabled", "adaptive", "disabled") or all_take(kind):
        return
    if kind == "enabled" and all_take("adaptive"):
        adaptive = without(draft.body["thinking"], "budget_tokens") | {"type": "adaptive"}
        draft.force("thinking", adaptive, "Made thinking adaptive, as this model takes no budget for it.")
    else:
        draft.drop("thinking", f"this model refuses '{kind}'.")
