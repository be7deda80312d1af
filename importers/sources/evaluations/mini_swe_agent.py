"""mini-swe-agent trajectories: the provider's messages, each with the harness's notes under `extra`."""

from dataclasses import replace

from importers.builder import Builder, Track
from importers.document import Document, Record
from importers.outcomes import outcome_of
from importers.sources.evaluations.endings import end
from importers.sources.lists import ItemList
from importers.values import as_dict, as_name, as_text, as_time, dig, without
from importers.wire import openai_chat, openai_responses
from importers.wire.common import Reply
from storage.model import Api, Json, JsonObject, Transcript

_REJECTED = "mini-swe-agent rejected this reply for its format, and did not log it."
_SIGNS = ("mswea_bash_command", "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")


def _add(track: Track, api: Api, message: JsonObject, model: str | None) -> None:
    extra, raw = as_dict(message.get("extra")), without(message, "extra", "timestamp", "provider_specific_fields")
    fields = {"model": model, "started_at": as_time(extra.get("timestamp") or message.get("timestamp"))}
    response = as_dict(extra.get("response"))
    logged = openai_chat.reply(response) or openai_responses.reply(response)
    if message.get("role") == "exit":
        if "litellm" in as_text(extra.get("exception_str")):
            track.decide(api, {}, None, error=as_text(extra["exception_str"]), **fields)
    elif "output" in message and "call_id" not in message:
        track.decide(api, {}, openai_responses.reply(raw), **fields)
    elif message.get("role") == "assistant":
        track.decide(api, {}, replace(logged, messages=[raw]) if logged else Reply([raw]), **fields)
    else:
        if extra.get("interrupt_type") == "FormatError":
            context = list(track.context)
            track.decide(api, {}, logged, error=None if logged else _REJECTED, **fields)
            track.context = context
        observation = message.get("role") == "user" and track.builder.decisions
        track.add(api, raw, origin="environment" if observation else "")


def _run(messages: list[Record], run: JsonObject, document: Document) -> Transcript:
    builder, info = Builder(), as_dict(run.get("info"))
    model = as_name(dig(info, "config", "model", "model_name"))
    items = any(dig(message.value, "object") == "response" for message in messages)
    for message in messages:
        with document.report.guard(message.place):
            _add(builder.main, "openai-responses" if items else "openai-chat", message.value, model)
    status = as_text(info.get("exit_status") or dig(messages[-1].value, "extra", "exit_status") if messages else "")
    task = as_name(run.get("instance_id"))
    return builder.finish(
        "mini-swe-agent",
        source_id=task,
        title=task,
        task=task,
        # A submitted patch is graded elsewhere. A run that submitted none has failed.
        outcome=outcome_of(info.get("resolved")) or ("failed" if status not in ("", "Submitted") else None),
        ending=end(builder.main, status),
        metadata=without(info, "config", "traceback"),
    )


def _recognises(value: Json) -> bool:
    if as_text(dig(value, "trajectory_format")).startswith("mini-swe-agent"):
        return True
    if "messages" in as_dict(value) and {"exit_status", "model_stats"} <= as_dict(value.get("info")).keys():
        return True
    # The simplest files are bare lists, known by the prompt or by the notes.
    prompt = dig(value, "content") if dig(value, "role") in ("system", "user") else None
    return bool(dig(value, "extra", "response", "choices")) or any(sign in as_text(prompt) for sign in _SIGNS)


SOURCE = ItemList(lambda value: "role" in as_dict(value), "messages").source(
    "mini-swe-agent",
    _run,
    omits="mini-swe-agent records no tool definitions, and not whether a submitted patch passed.",
    recognises=_recognises,
)
