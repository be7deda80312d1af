"""Rewrites the events of the OpenHands SDK, which have a `kind`, as the actions and observations of before."""

from collections import defaultdict

from importers import neutral
from importers.values import as_dict, as_list, as_name, as_text, dig
from storage.model import Json, JsonObject

_KINDS = {
    "SystemPromptEvent": "system_prompt",
    "MessageEvent": "llm_message",
    "ActionEvent": "tool_call",
    "ObservationEvent": "observation",
    "ConversationStateUpdateEvent": "key",
}


def is_event(value: Json) -> bool:
    return _KINDS.get(as_text(dig(value, "kind"))) in as_dict(value) and "source" in value


def _content(*sources: Json) -> Json:
    blocks = []
    for block in (block for source in sources for block in as_list(source) or [source] if block):
        images = [neutral.media("image", url=url) for url in as_list(dig(block, "image_urls"))]
        blocks += images or [neutral.text(block.get("text") if isinstance(block, dict) else block)]
    return blocks if len(blocks) > 1 or dig(blocks, 0, "image_url") else as_text(dig(blocks, 0, "text"))


def _reply_key(event: Json) -> str | int:
    return as_name(dig(event, "llm_response_id")) or id(event)


class Translator:
    def __init__(self, events: list[Json], run: JsonObject) -> None:
        stats = (dig(event, key, "usage_to_metrics") for event in events for key in ("value", "stats"))
        metrics = [run.get("metrics"), *(entry for by_model in stats for entry in as_dict(by_model).values())]
        self.usages = {as_name(dig(u, "response_id")): u for m in metrics for u in as_list(dig(m, "token_usages"))}
        # Each of a response's calls is an event of its own.
        self.actions: dict[str | int, list[JsonObject]] = defaultdict(list)
        for event in events:
            if dig(event, "kind") == "ActionEvent":
                self.actions[_reply_key(event)].append(event)

    def older(self, event: JsonObject) -> JsonObject | None:
        """None for an event that adds nothing to the conversation."""
        if "kind" not in event:
            return None if "workspace" in event else event  # the conversation's saved state is no event
        fields = self._fields(event)
        return fields and {key: event.get(key) for key in ("id", "timestamp", "source")} | fields

    def _fields(self, event: JsonObject) -> JsonObject | None:
        match event:
            case {"kind": "SystemPromptEvent"}:
                prompt = _content(event["system_prompt"], event.get("dynamic_context"))
                # Later versions name each tool's class in place of its schema.
                tools = [tool for tool in as_list(event.get("tools")) if dig(tool, "function")]
                return {"action": "system", "args": {"content": prompt, "tools": tools}}
            case {"kind": "MessageEvent", "llm_message": {"role": "assistant"} as message}:
                said = _content(message.get("content"))
                return self._reply(event, neutral.assistant(said, reasoning=message.get("reasoning_content")))
            case {"kind": "MessageEvent"}:
                said = _content(event["llm_message"].get("content"), event.get("extended_content"))
                return {"action": "message", "source": "user", "args": {"content": said}}
            case {"kind": "ActionEvent"} if actions := self.actions.pop(_reply_key(event), None):
                written = [as_dict(action["tool_call"].get("function")) or action["tool_call"] for action in actions]
                calls = [
                    neutral.call(action.get("tool_call_id"), call["name"], call.get("arguments"))
                    for action, call in zip(actions, written, strict=True)
                ]
                said = _content(event.get("thought"))
                return self._reply(event, neutral.assistant(said, calls, event.get("reasoning_content")))
            case {"kind": "ObservationEvent", "observation": dict(seen)}:
                output = _content(seen.get("content", seen.get("output", as_text(seen))), event.get("extended_content"))
                return _result(event, output, bool(seen.get("is_error")), seen.get("metadata"))
            case {"kind": "AgentErrorEvent"}:
                return _result(event, event["error"], failed=True)
            case {"kind": "UserRejectObservation"}:
                return _result(event, f"Action rejected: {as_text(event.get('rejection_reason'))}", failed=True)
            case {"kind": "Condensation"}:
                return {"action": "condensation", "args": event}
            case {"kind": "ConversationErrorEvent"}:
                reason = event.get("detail") or event.get("code")
                return {"observation": "agent_state_changed", "extras": {"agent_state": "error", "reason": reason}}
        return None

    def _reply(self, event: JsonObject, message: JsonObject) -> JsonObject:
        name = as_name(event.get("llm_response_id"))
        response: JsonObject = {"id": name, "choices": [{"message": message}]}
        if name and (usage := self.usages.get(name)):
            details = {"cached_tokens": usage.get("cache_read_tokens"), **usage}
            response |= {"model": usage.get("model"), "usage": {**usage, "prompt_tokens_details": details}}
        return {"action": "reply", "tool_call_metadata": {"model_response": response, "total_calls_in_response": 1}}


def _result(event: JsonObject, output: Json, failed: bool, shell: Json = None) -> JsonObject:
    return {
        "observation": "error" if failed else "result",
        "source": "environment",
        "content": output,
        "extras": {"metadata": shell},
        "tool_call_metadata": {"tool_call_id": event.get("tool_call_id"), "function_name": event.get("tool_name")},
    }
