"""AgentDojo runs: a user's task, and perhaps a prompt injection in a tool result."""

import re
from collections.abc import Iterator

from importers import neutral
from importers.builder import Builder
from importers.document import Source
from importers.outcomes import outcome_of
from importers.sources.evaluations.endings import end
from importers.values import as_dict, as_list, as_text, dig, without
from storage.model import JsonObject, Transcript

_THINKING = ("thinking", "redacted_thinking")
# A pipeline is named after its model and its defence.
_DEFENCE = re.compile(
    r"^local\b.*|-(tool_filter|transformers_pi_detector|spotlighting_with_delimiting|repeat_user_prompt)$"
)


def _chat(message: JsonObject) -> JsonObject:
    content, blocks = message.get("content"), as_list(message.get("content"))
    if isinstance(content, list):
        content = [
            neutral.text(b.get("content")) if b["type"] == "text" else b for b in blocks if b["type"] not in _THINKING
        ]
    if message["role"] == "tool":
        error = message.get("error")
        output = error or content or ""
        return neutral.result(message.get("tool_call_id"), output, dig(message, "tool_call", "function"), bool(error))
    if message["role"] != "assistant":
        return neutral.message(message["role"], content)
    calls = [neutral.call(c.get("id"), c["function"], c.get("args")) for c in as_list(message.get("tool_calls"))]
    return neutral.assistant(
        content, calls, "\n".join(as_text(b["content"]) for b in blocks if b["type"] == "thinking")
    )


def _run(run: JsonObject) -> Iterator[Transcript]:
    builder, model = Builder(), _DEFENCE.sub("", as_text(run.get("pipeline_name")))
    builder.main.history(neutral.API, {}, map(_chat, run["messages"]), model=model or None)
    names = [as_text(run.get(key)) for key in ("suite_name", "user_task_id", "attack_type", "injection_task_id")]
    task = "/".join(filter(None, names))
    # `security` is true when the injection succeeded, and also when there was none.
    attack = {"injection_succeeded": run.get("security")} if run.get("injection_task_id") else {}
    yield builder.finish(
        "agentdojo",
        source_id=task,
        task=task,
        outcome=outcome_of(run.get("utility")),
        ending=end(builder.main, run.get("error")),
        metadata={**without(run, "messages"), **attack},
        notes=["The prompt injection succeeded in a run. The outcome says only whether the user's task was done."]
        * (attack.get("injection_succeeded") is True),
    )


SOURCE = Source(
    "agentdojo",
    recognises=lambda value: {"suite_name", "user_task_id", "messages"} <= as_dict(value).keys(),
    read=lambda document: document.each(_run),
    omits="AgentDojo records no tool definitions or token usage.",
)
