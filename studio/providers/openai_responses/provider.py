"""What the Responses API accepts."""

import re
from collections.abc import Sequence
from typing import Any

from importers.values import as_dict, as_list, dig, without
from importers.wire.openai_responses import LITE_HEADER, TOOL_SEARCH
from storage.model import Json, JsonObject, Message, Reasoning, StudioError, ToolCall, ToolResult, ToolSpec, Unknown
from studio.providers import openai_settings
from studio.providers.base import Provider
from studio.providers.draft import Draft
from studio.providers.openai_responses import answers, messages, tools
from studio.providers.recorded_settings import RecordedSettings
from studio.providers.vendors import OPENAI

_MIN_OUTPUT_TOKENS = 16
_ENCRYPTED_REASONING = "reasoning.encrypted_content"


class OpenAIResponses(Provider):
    api = "openai-responses"
    vendor = OPENAI
    path = "/responses"
    fields_vary_by_server = False
    max_request_bytes = None
    answers = answers

    call_id = re.compile(r".{1,64}", re.DOTALL)
    repeats_call_ids = True
    reply_spans_messages = True
    results_follow_calls = False
    has_error_flag = False
    takes_blank_text = True
    takes_any_arguments = True
    takes_signatures = False

    def client(self, **options: Any) -> Any:
        import openai

        return openai.OpenAI(**options)

    def fit_headers(self, draft: Draft, requests: Sequence[JsonObject]) -> None:
        if LITE_HEADER in draft.headers and not draft.same_model and any(r.get("tools") for r in requests):
            del draft.headers[LITE_HEADER]
            draft.changes.add(f"Left out the header '{LITE_HEADER}', as the tools are no longer in the input.")

    def limit_key(self, request: JsonObject) -> str:
        return "max_output_tokens"

    def translate_settings(self, recorded: RecordedSettings) -> JsonObject:
        choice, serial = recorded.tool_choice()
        named = choice and choice.tool and {"type": "function", "name": choice.tool}
        effort, schema = recorded.reasoning_effort(), recorded.output_schema()
        return {
            "max_output_tokens": recorded.output_limit(),
            **recorded.sampling(),
            "reasoning": effort and {"effort": effort},
            "tool_choice": choice and (named or choice.mode),
            "parallel_tool_calls": False if serial else None,
            "text": schema and {"format": {"type": "json_schema", **schema}},
        }

    def remove_side_effects(self, draft: Draft, host: str) -> None:
        if draft.body.get("prompt"):
            raise StudioError(
                "This request names a prompt that was saved at OpenAI, which the log does not hold and the API no "
                "longer takes. Replay it on another API to go without it."
            )
        openai_settings.do_not_store(draft, host)

    def fit_settings(self, draft: Draft) -> None:
        openai_settings.fit_reasoning(draft, "reasoning")
        if not openai_settings.all_may_reason(draft) and not draft.proven:
            _without_reasoning_options(draft)
        openai_settings.fit_sampling(draft, dig(draft.body, "reasoning", "effort"))
        if isinstance(limit := draft.body.get("max_output_tokens"), int) and limit < _MIN_OUTPUT_TOKENS:
            text = f"Raised 'max_output_tokens' to {_MIN_OUTPUT_TOKENS}, the least that this API takes."
            draft.force("max_output_tokens", _MIN_OUTPUT_TOKENS, text)

    def needs_stream(self, draft: Draft) -> bool:
        return False

    def takes_definition(self, draft: Draft, spec: ToolSpec) -> bool:
        kind = dig(spec.raw, "type")
        return _models_take(draft, kind) and (
            kind in ("custom", TOOL_SEARCH) or (kind == "function" and "name" in spec.raw)
        )

    def write_tools(self, draft: Draft) -> None:
        tools.write(draft)

    def takes_files_in(self, result: ToolResult) -> bool:
        return True

    def native(self, draft: Draft, raw: Json) -> Json:
        return messages.native(raw, draft.exact) if _models_take(draft, dig(raw, "type")) else None

    def arrange(self, draft: Draft) -> None:
        """Calls go last, so that no message stands between a call and its result."""
        for turn in draft.turns:
            if turn.raw is None:
                turn.parts.sort(key=lambda part: isinstance(part, ToolCall))

    def needs_user_turn(self, draft: Draft) -> bool:
        return not draft.turns

    def write(self, draft: Draft) -> list[Json]:
        return messages.write(draft)

    def holds_reasoning(self, message: Message) -> bool:
        return any(isinstance(part, Reasoning) for part in message.parts)

    def why_reasoning_is_invalid(self, draft: Draft, requests: Sequence[JsonObject], logged: JsonObject) -> str | None:
        return None

    def drop_reasoning(self, draft: Draft, reason: str | None) -> None:
        if draft.drop_reasoning(lambda position, part: reason or _why_refused(draft, position)):
            _drop_item_ids(draft)


def _models_take(draft: Draft, kind: Json) -> bool:
    """Whether they know this type of tool or item. The recorded model knows all that it was sent."""
    if draft.same_model:
        return True
    match kind:
        case "tool_search" | "tool_search_call" | "tool_search_output" | "additional_tools":
            return all(model.tool_search for model in draft.models)
        case "custom" | "custom_tool_call" | "custom_tool_call_output":
            return all(model.freeform_tools for model in draft.models)
        case "configuration_update":
            return all(model.effort_per_turn for model in draft.models)
    return True


def _without_reasoning_options(draft: Draft) -> None:
    if _ENCRYPTED_REASONING in (included := as_list(draft.body.get("include"))):
        others = [name for name in included if name != _ENCRYPTED_REASONING]
        draft.force("include", others, f"Left '{_ENCRYPTED_REASONING}' out of 'include': this model does not reason.")
    if dig(draft.body, "text", "verbosity") not in (None, "medium"):
        draft.force_within("text", "verbosity", None, "Left out 'text.verbosity': this model refuses it.")


def _why_refused(draft: Draft, position: int) -> str | None:
    """Of the reasoning item at `position`."""
    raw, following = draft.turns[position].raw, draft.turns[position + 1 : position + 2]
    if not raw.get("encrypted_content") and not (draft.exact and raw.get("content")):
        return "its content was held on the provider's server."
    led_to = as_dict(following[0].raw) if following and following[0].role == "assistant" else {}
    # A message is only known by its id; a call is known by its call id too.
    if not led_to or (raw.get("id") and "role" in led_to and not led_to.get("id")):
        return "the item that it led to is missing."
    return None


def _drop_item_ids(draft: Draft) -> None:
    """An item's id ties it to the reasoning that came before it."""
    after_dropped = False
    for turn in draft.turns:
        if turn.role != "assistant":
            after_dropped = False
        elif not turn.kept:
            after_dropped = True
        elif after_dropped and "id" in as_dict(turn.raw):
            if any(turn.each(Unknown)):
                turn.parts = [None]
                draft.changes.add("Left out provider-run calls that depend on that reasoning.", turn.index)
            else:
                turn.raw = without(turn.raw, "id")
                draft.changes.add("Left out the item ids that point at that reasoning.", turn.index)
