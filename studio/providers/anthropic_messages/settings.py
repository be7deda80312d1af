"""The settings of an Anthropic Messages request."""

from importers.values import as_count, as_dict, as_list, as_text, dig, without
from storage.model import JsonObject
from studio.providers.anthropic_messages.headers import SAMPLING_VERSION, VERSION
from studio.providers.draft import Draft
from studio.providers.models import EFFORTS, SAMPLING
from studio.providers.recorded_settings import RecordedSettings, ToolChoice

_DEFAULT_MAX_TOKENS = 4096
_MIN_THINKING_TOKENS = 1024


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
    wanted = draft.headers.get(VERSION) == SAMPLING_VERSION or not draft.edited_settings.isdisjoint(SAMPLING)
    if not wanted or not all(model.sampling for model in draft.models):
        for key in SAMPLING:
            draft.drop(key, "Anthropic's API no longer takes it.")
    if body.get("max_tokens") is None:
        limit = _DEFAULT_MAX_TOKENS + (dig(body, "thinking", "budget_tokens") or 0)
        draft.force("max_tokens", limit, f"Set 'max_tokens' to {limit:,}, as this API requires a limit.")
    if draft.proven:
        return
    _fit_thinking(draft)
    _fit_to_thinking(draft)
    _fit_effort(draft)
    if not draft.same_model and "speed" not in draft.edited_settings and body.get("speed") == "fast":
        draft.drop("speed", "only some models have a fast mode.")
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


def _fit_to_thinking(draft: Draft) -> None:
    """The settings that depend on it."""
    body, thinking = draft.body, as_dict(draft.body.get("thinking"))
    limit = as_count(body.get("max_tokens")) or 0
    if not draft.same_model and (as_count(thinking.get("budget_tokens")) or 0) >= limit > _MIN_THINKING_TOKENS:
        text = f"Lowered the thinking budget to {limit - 1:,}, as it must be less than 'max_tokens'."
        draft.force("thinking", thinking | {"budget_tokens": limit - 1}, text)
    always_thinks = not any("disabled" in model.thinking for model in draft.models)
    edits = as_list(dig(body, "context_management", "edits"))
    others = [edit for edit in edits if not as_text(dig(edit, "type")).startswith("clear_thinking")]
    if others != edits and thinking.get("type") not in ("enabled", "adaptive") and not always_thinks:
        text = "Left 'clear_thinking' out of 'context_management', as it needs thinking to be on."
        draft.force_within("context_management", "edits", others or None, text)


def _fit_effort(draft: Draft) -> None:
    effort = dig(draft.body, "output_config", "effort")
    taken = [level for level in EFFORTS if all(level in model.efforts for model in draft.models)]
    if effort in EFFORTS and effort not in taken:
        lower = next((level for level in reversed(EFFORTS[: EFFORTS.index(effort)]) if level in taken), None)
        text = f"Lowered the effort from {effort} to {lower}" if lower else "Left out the effort"
        draft.force_within("output_config", "effort", lower, f"{text} in 'output_config', as this model refuses it.")
