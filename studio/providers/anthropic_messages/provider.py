"""What Anthropic's Messages API accepts."""

import re
from collections.abc import Sequence
from typing import Any

from importers.values import as_count, as_dict, dig, without
from importers.wire.anthropic_messages import declared_tools
from storage.model import Json, JsonObject, Message, Reasoning, StudioError, Text, ToolResult, ToolSpec, to_json
from studio.providers.anthropic_messages import answers, headers, messages, settings, tools
from studio.providers.base import Provider
from studio.providers.draft import Draft
from studio.providers.recorded_settings import RecordedSettings
from studio.providers.vendors import ANTHROPIC

_SIGNED_FIELDS = ("system", "tools", "messages")


class AnthropicMessages(Provider):
    api = "anthropic"
    vendor = ANTHROPIC
    path = "/v1/messages"
    fields_vary_by_server = False
    max_request_bytes = 32 * 2**20
    answers = answers

    call_id = re.compile(r"[a-zA-Z0-9_-]+")
    repeats_call_ids = False
    reply_spans_messages = True
    results_follow_calls = True
    has_error_flag = True
    takes_blank_text = False
    takes_any_arguments = False
    takes_signatures = False

    def client(self, **options: Any) -> Any:
        import anthropic

        return anthropic.Anthropic(**options, open_telemetry=False)

    def fit_headers(self, draft: Draft, requests: Sequence[JsonObject]) -> None:
        headers.fit(draft, requests)

    def limit_key(self, request: JsonObject) -> str:
        return "max_tokens"

    def translate_settings(self, recorded: RecordedSettings) -> JsonObject:
        return settings.translated(recorded)

    def remove_side_effects(self, draft: Draft, host: str) -> None:
        draft.drop("billing_policy", "a replay is billed to the key that sends it.")
        draft.drop("fallback_credit_token", "it can be redeemed only once.")

    def fit_settings(self, draft: Draft) -> None:
        settings.fit(draft)

    def needs_stream(self, draft: Draft) -> bool:
        limit = as_count(draft.body.get("max_tokens")) or 0
        return any(limit > model.max_unstreamed for model in draft.models)

    def takes_definition(self, draft: Draft, spec: ToolSpec) -> bool:
        return "input_schema" in as_dict(spec.raw)

    def write_tools(self, draft: Draft) -> None:
        tools.write(draft)

    def takes_files_in(self, result: ToolResult) -> bool:
        return not result.is_error

    def native(self, draft: Draft, raw: Json) -> Json:
        if dig(raw, "role") == "system" and not (draft.exact and draft.same_model):
            if not all(model.system_messages and (draft.exact or model.vendor == ANTHROPIC) for model in draft.models):
                return None
            if "output_config" in raw and not all(model.effort_per_turn for model in draft.models):
                raw = without(raw, "output_config")
        return messages.native(raw, draft.exact)

    def arrange(self, draft: Draft) -> None:
        """The system prompt stands outside the history. A later system message must come just before a reply."""
        while draft.turns and draft.turns[0].role == "system":
            texts = [text.text for _, text in draft.turns.pop(0).each(Text)]
            draft.system = "\n".join(filter(None, [draft.system, *texts]))
        for position, turn in enumerate(draft.turns):
            if turn.role == "system" and (turn.raw is None or not _may_be_system(draft, position)):
                if declared_tools(turn.raw):
                    raise StudioError(
                        f"Message {turn.index} declares tools, and must follow the user's. Undo that edit."
                    )
                turn.role, turn.raw, turn.parts = "user", None, [text for _, text in turn.each(Text)]
                draft.changes.add("Sent a system message from within the conversation as a user message.", turn.index)

    def needs_user_turn(self, draft: Draft) -> bool:
        """A final assistant message is taken as the start of the reply, or refused."""
        prefill_was_meant = draft.proven and all(model.prefill for model in draft.models)
        return not draft.turns or (draft.turns[-1].role == "assistant" and not prefill_was_meant)

    def write(self, draft: Draft) -> list[Json]:
        return messages.write(draft)

    def holds_reasoning(self, message: Message) -> bool:
        return any(isinstance(part, Reasoning) for part in message.parts)

    def why_reasoning_is_invalid(self, draft: Draft, requests: Sequence[JsonObject], logged: JsonObject) -> str | None:
        if not any(model.binds_thinking for model in draft.models):
            return None
        if draft.exact and all(
            to_json(r.get(key)) == to_json(logged.get(key)) for r in requests for key in _SIGNED_FIELDS
        ):
            return None
        return "its signature covers the exact prompt, tools and history, so both arms go without it."

    def drop_reasoning(self, draft: Draft, reason: str | None) -> None:
        dropped = draft.drop_reasoning(
            lambda position, part: reason or (None if part.sealed else "it has no signature.")
        )
        if dropped and dig(draft.body, "thinking", "type") == "enabled" and draft.turns[-1].role == "tool":
            draft.changes.add("With its earlier thinking gone, the model will not think during this tool turn.")


def _may_be_system(draft: Draft, position: int) -> bool:
    following = next((turn.role for turn in draft.turns[position:] if turn.role != "system"), "assistant")
    return draft.turns[position - 1].role != "assistant" and (following == "assistant" or draft.proven)
