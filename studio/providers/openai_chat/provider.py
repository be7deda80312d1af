"""What Chat Completions accepts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from importers.values import as_dict, as_list, as_name, dig, without
from storage.model import Json, JsonObject, Message, Reasoning, ToolCall, ToolResult, ToolSpec
from studio.providers import openai_settings
from studio.providers.base import Provider
from studio.providers.definitions import Definitions
from studio.providers.draft import Draft, Turn
from studio.providers.models import profile
from studio.providers.openai_chat import answers, messages
from studio.providers.recorded_settings import RecordedSettings
from studio.providers.vendors import OPENAI

_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for a call that its model did not make
_OTHER_SERVERS_FIELDS = (
    "reasoning",
    "thinking",
    "top_k",
    "min_p",
    "repetition_penalty",
    "chat_template_kwargs",
    "random_seed",
    "extra_body",
)


class OpenAIChat(Provider):
    api = "openai-chat"
    vendor = OPENAI
    path = "/chat/completions"
    fields_vary_by_server = True
    max_request_bytes = None
    answers = answers

    call_id = re.compile(r".{1,40}", re.DOTALL)
    repeats_call_ids = True
    reply_spans_messages = False
    results_follow_calls = True
    has_error_flag = False
    takes_blank_text = True
    takes_any_arguments = True
    takes_signatures = True

    def client(self, **options: Any) -> Any:
        import openai

        return openai.OpenAI(**options)

    def fit_headers(self, draft: Draft, requests: Sequence[JsonObject]) -> None:
        if not draft.exact:
            for name in list(draft.headers):
                del draft.headers[name]
                draft.changes.add(f"Left out the header '{name}', which was meant for another model.")

    def limit_key(self, request: JsonObject) -> str:
        # Servers that copy the API often know only the older name.
        return "max_completion_tokens" if profile(as_name(request.get("model"))).vendor == OPENAI else "max_tokens"

    def translate_settings(self, recorded: RecordedSettings) -> JsonObject:
        choice, serial = recorded.tool_choice()
        named = choice and choice.tool and {"type": "function", "function": {"name": choice.tool}}
        schema = recorded.output_schema()
        return {
            "max_completion_tokens": recorded.output_limit(),
            **recorded.sampling(),
            "stop": recorded.stop_sequences(),
            "reasoning_effort": recorded.reasoning_effort(),
            "tool_choice": choice and (named or choice.mode),
            "parallel_tool_calls": False if serial else None,
            "response_format": schema and {"type": "json_schema", "json_schema": schema},
        }

    def remove_side_effects(self, draft: Draft, host: str) -> None:
        openai_settings.do_not_store(draft, host)
        draft.drop("metadata", "it is only allowed on a stored call.")
        if draft.body.get("n") not in (None, 1):
            draft.drop("n", "each sample is one reply.")

    def fit_settings(self, draft: Draft) -> None:
        body = draft.body
        if draft.is_for(OPENAI) and not draft.proven:
            for key in _OTHER_SERVERS_FIELDS:
                draft.drop(key, "only other servers take it.")
        openai_settings.fit_reasoning(draft, "reasoning_effort", "verbosity")
        effort = body.get("reasoning_effort")
        if draft.offered and any(m.reasons(effort) and not m.reasons_with_chat_tools for m in draft.models):
            text = "Set 'reasoning_effort' to none, as this model cannot reason and call tools here. Responses can."
            draft.force("reasoning_effort", "none", text)
        openai_settings.fit_sampling(draft, body.get("reasoning_effort"))
        if any(model.is_reasoner for model in draft.models):
            for key in ("stop", "logit_bias") if draft.proven else ("stop", "logit_bias", "n"):
                draft.drop(key, "this model refuses it.")
            if body.get("max_tokens") is not None:
                body.setdefault("max_completion_tokens", body.pop("max_tokens"))
                text = "Sent 'max_tokens' as 'max_completion_tokens', as this model requires."
                draft.changes.add(text, setting="max_tokens")

    def needs_stream(self, draft: Draft) -> bool:
        return False

    def takes_definition(self, draft: Draft, spec: ToolSpec) -> bool:
        raw = as_dict(spec.raw)
        if spec.kind == "freeform":
            return all(model.freeform_tools for model in draft.models)
        return bool(draft.body.get("functions")) or (raw.get("type") == "function" and "function" in raw)

    def write_tools(self, draft: Draft) -> None:
        definitions = Definitions(draft)
        key = "functions" if draft.body.get("functions") else "tools"
        new = [entry["function"] if key == "functions" else entry for entry in definitions.new_entries()]
        definitions.put([*filter(None, map(definitions.rewritten, as_list(draft.body.get(key)))), *new], key)

    def takes_files_in(self, result: ToolResult) -> bool:
        return False

    def native(self, draft: Draft, raw: Json) -> Json:
        has_freeform = any(dig(call, "type") == "custom" for call in as_list(dig(raw, "tool_calls")))
        if has_freeform and not all(model.freeform_tools for model in draft.models):
            return None
        return messages.native(raw, draft.exact)

    def arrange(self, draft: Draft) -> None:
        """Other APIs write one reply as several items, and this one as one message."""
        turns: list[Turn] = []
        for turn in draft.turns:
            if turns and all(each.role == "assistant" and each.raw is None for each in (turns[-1], turn)):
                turns[-1].parts += turn.parts
            else:
                turns.append(turn)
        draft.turns = turns

    def needs_user_turn(self, draft: Draft) -> bool:
        return not draft.turns and not draft.system

    def write(self, draft: Draft) -> list[Json]:
        _sign_calls(draft)
        return messages.write(draft)

    def holds_reasoning(self, message: Message) -> bool:
        in_fields = not as_dict(message.raw).keys().isdisjoint(messages.REASONING_KEYS)
        return in_fields or any(isinstance(part, Reasoning) for part in message.parts)

    def why_reasoning_is_invalid(self, draft: Draft, requests: Sequence[JsonObject], logged: JsonObject) -> str | None:
        return "this API does not take it back." if not draft.exact or draft.is_for(OPENAI) else None

    def drop_reasoning(self, draft: Draft, reason: str | None) -> None:
        if not reason:
            return
        draft.drop_reasoning(lambda position, part: reason)
        for turn in draft.turns:
            raw = as_dict(turn.raw)
            # A field that holds text is a part, and goes with that part.
            as_parts = [key for key in ("reasoning_content", "reasoning") if raw.get(key)]
            if keys := [key for key in messages.REASONING_KEYS if key in raw and key not in as_parts]:
                turn.raw = without(raw, *keys)
                draft.changes.add(f"Left out the recorded reasoning: {reason}", turn.index)


def _sign_calls(draft: Draft) -> None:
    """Gemini 3 wants a signature on the first call of each reply since the user last spoke."""
    if not profile(as_name(draft.body.get("model"))).signs_calls:
        return
    for turn in takewhile(lambda turn: turn.role != "user", reversed(draft.turns)):
        place, call = next(turn.each(ToolCall), (0, None))
        # A gateway carries the signature in a field of its own.
        accepted = (draft.proven and turn.untouched) or dig(turn.raw, "reasoning_details")
        if call and not call.signature and not accepted:
            turn.parts[place] = replace(call, signature=_UNSIGNED)
            draft.changes.add("Marked calls as having no thought signature, which this model requires.", turn.index)
