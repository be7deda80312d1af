"""What Anthropic's Messages API accepts."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from importers.values import as_dict, dig
from storage.model import Json, JsonObject, Message, Reasoning, Text, ToolResult, ToolSpec, to_json
from studio.providers.anthropic_messages import messages, settings
from studio.providers.base import Provider
from studio.providers.draft import Draft
from studio.providers.models import SAMPLING
from studio.providers.recorded_settings import RecordedSettings
from studio.providers.vendors import ANTHROPIC

# The last version of the API that takes a temperature.
_SAMPLING_VERSION = "2023-06-01"
_SIGNED_FIELDS = ("system", "tools", "messages")


class AnthropicMessages(Provider):
    api = "anthropic"
    vendor = ANTHROPIC
    path = "/v1/messages"
    fields_vary_by_server = False
    max_request_bytes = 32 * 2**20

    call_id = re.compile(r"[a-zA-Z0-9_-]+")
    repeats_call_ids = False
    reply_spans_messages = True
    results_follow_calls = True
    has_error_flag = True
    takes_blank_text = False
    takes_any_arguments = False

    def client(self, **options: Any) -> Any:
        import anthropic

        return anthropic.Anthropic(**options, open_telemetry=False)

    def headers(self, request: JsonObject) -> dict[str, str]:
        return {} if request.keys().isdisjoint(SAMPLING) else {"anthropic-version": _SAMPLING_VERSION}

    def limit_key(self, request: JsonObject) -> str:
        return "max_tokens"

    def translate_settings(self, recorded: RecordedSettings) -> JsonObject:
        return settings.translated(recorded)

    def remove_side_effects(self, draft: Draft, host: str) -> None:
        """It keeps a call only in a thread, and planning leaves that out."""

    def fit_settings(self, draft: Draft) -> None:
        settings.fit(draft)

    def takes_definition(self, spec: ToolSpec) -> bool:
        return "input_schema" in as_dict(spec.raw)

    def takes_files_in(self, result: ToolResult) -> bool:
        return not result.is_error

    def native(self, raw: Json, exact: bool) -> Json:
        return messages.native(raw, exact)

    def arrange(self, draft: Draft) -> None:
        """The system prompt stands outside the history, and a later system message can only follow the user's."""
        while draft.turns and draft.turns[0].role == "system":
            texts = [text.text for _, text in draft.turns.pop(0).each(Text)]
            draft.system = "\n".join(filter(None, [draft.system, *texts]))
        for earlier, turn in pairwise(draft.turns):
            if turn.role == "system" and (turn.raw is None or earlier.role == "assistant"):
                turn.role, turn.raw = "user", turn.raw and {**turn.raw, "role": "user"}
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
