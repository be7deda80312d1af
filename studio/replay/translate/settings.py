"""A request's settings: carried to another API, fitted to the model, and kept free of side effects."""

import re
from dataclasses import dataclass

from importers.values import as_dict, as_list, as_text, dig, without
from storage.model import Api, Json, JsonObject, StudioError, Unknown
from studio.replay.translate import models
from studio.replay.translate.working import Changes, Working

DEFAULT_MAX_TOKENS = 4096
LIMIT_KEYS = {
    "openai-chat": "max_completion_tokens",
    "openai-responses": "max_output_tokens",
    "anthropic": "max_tokens",
}
OUTPUT_LIMITS = tuple(LIMIT_KEYS.values())
# These copy Chat Completions, but answer 400 or 422 to `store`, even when it is false.
_NO_STORE_FIELD = ("api.mistral.ai", "generativelanguage.googleapis.com", "api.cerebras.ai")
_ACTS_ON_THE_WORLD = ("mcp_servers", "container", "web_search_options", "plugins", "search_parameters")
_ON_THE_SERVER = ("previous_response_id", "conversation", "thread", "resumption")
_OTHER_SERVERS = (
    "reasoning",
    "thinking",
    "top_k",
    "min_p",
    "repetition_penalty",
    "chat_template_kwargs",
    "random_seed",
)
_DEFAULTS = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "logprobs": False}
_GROUPS = ("generationconfig", "inferenceconfig", "toolconfig", "additionalmodelrequestfields", "outputconfig", "text")
_NOT_SETTINGS = frozenset(
    {"model", "modelid", "messages", "input", "contents", "system", "instructions", "systeminstruction", "tools"}
    | {"functions", "stream", "streamoptions", "store", "include", "previousresponseid", "conversation"}
)


@dataclass(frozen=True)
class Choice:
    mode: str  # auto, none, required or tool
    tool: str = ""


def carried(request: JsonObject, source: Api, api: Api, changes: Changes) -> JsonObject:
    """The settings of a request to `source`, in the terms of `api`."""
    found: dict[str, tuple[str, Json]] = {}
    for key, value in request.items():
        group = as_dict(value) if _plain(key) in _GROUPS else {key: value}
        found |= {_plain(name): (name, item) for name, item in group.items() if item not in (None, [], {})}

    def take(*names: str) -> Json:
        return next(
            (value for value in [found.pop(name, (None, None))[1] for name in names] if value is not None), None
        )

    chat, anthropic = api == "openai-chat", api == "anthropic"
    body = {LIMIT_KEYS[api]: take("maxcompletiontokens", "maxoutputtokens", "maxtokens")}
    body |= {"temperature": take("temperature"), "top_p": take("topp")}
    if api != "openai-responses" and (stop := take("stop", "stopsequences")):
        body["stop" if chat else "stop_sequences"] = as_list(stop) or [stop]
    if not anthropic and source.startswith("openai"):
        effort = take("reasoningeffort") or dig(take("reasoning"), "effort")
        body |= {"reasoning_effort": effort} if chat else {"reasoning": effort and {"effort": effort}}
    raw_choice = take("toolchoice", "functioncall", "functioncallingconfig")
    serial = take("paralleltoolcalls") is False or dig(raw_choice, "disable_parallel_tool_use")
    choice = read_choice(raw_choice) or (Choice("auto") if serial and anthropic else None)
    if dig(raw_choice, "type") == "allowed_tools" or as_list(dig(raw_choice, "allowedFunctionNames"))[1:]:
        changes.add("Left out the list of allowed tools, so the model may call any that is offered.")
    body["tool_choice"] = choice and written_choice(choice, api)
    if serial and choice and anthropic and choice.mode != "none":
        body["tool_choice"]["disable_parallel_tool_use"] = True
    elif serial and not anthropic:
        body["parallel_tool_calls"] = False
    body |= _output_format(take("responseformat", "format"), api, changes)
    if lost := [name for key, (name, _) in found.items() if key not in _NOT_SETTINGS]:
        changes.add(f"Left out settings that do not carry over to this API: {', '.join(lost)}.")
    return {key: value for key, value in body.items() if value is not None}


def limit_key(api: Api, request: JsonObject) -> str:
    """The field that limits the reply. Servers that copy Chat Completions often know only its older name."""
    older = api == "openai-chat" and not models.is_openai(as_text(request.get("model")))
    return next((key for key in OUTPUT_LIMITS if request.get(key)), "max_tokens" if older else LIMIT_KEYS[api])


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _output_format(wanted: Json, api: Api, changes: Changes) -> JsonObject:
    fields = as_dict(dig(wanted, "json_schema") or wanted)
    kind, schema = dig(wanted, "type"), fields.get("schema")
    if kind == "json_schema" and schema and api != "anthropic":
        named = {"name": fields.get("name") or "output", "schema": schema, "strict": bool(fields.get("strict"))}
        if api == "openai-chat":
            return {"response_format": {"type": kind, "json_schema": named}}
        return {"text": {"format": {"type": kind, **named}}}
    if wanted and kind != "text":
        changes.add("Left out the format that the reply had to follow.")
    return {}


def read_choice(raw: Json) -> Choice | None:
    """From any API's form of it."""
    if not raw:
        return None
    allowed = as_list(dig(raw, "allowedFunctionNames") or dig(raw, "allowed_function_names"))
    name = dig(raw, "name") or next(filter(None, [dig(raw, key, "name") for key in ("function", "custom", "tool")]), "")
    word = raw if isinstance(raw, str) else dig(raw, "mode") or dig(raw, "allowed_tools", "mode") or dig(raw, "type")
    mode = as_text(word or next(iter(as_dict(raw)), "")).lower()
    if name or (mode == "any" and len(allowed) == 1):
        return Choice("tool", as_text(name or allowed[0]))
    if mode in ("any", "required"):
        return Choice("required")
    if mode in ("auto", "none") or dig(raw, "mode"):
        return Choice("none" if mode == "none" else "auto")
    return Choice("tool", mode)  # any other word names a tool of the provider's


def written_choice(choice: Choice, api: Api) -> Json:
    if api == "anthropic":
        mode = {"type": "any" if choice.mode == "required" else choice.mode}
        return mode | {"name": choice.tool} if choice.tool else mode
    if not choice.tool:
        return choice.mode
    return {
        "type": "function",
        **({"function": {"name": choice.tool}} if api == "openai-chat" else {"name": choice.tool}),
    }


def follow_tools(work: Working, renamed: dict[str, str]) -> None:
    """Keeps the tool choice pointing at tools that are offered."""
    offered = {spec.name for spec in work.offered}

    def followed(raw: Json) -> Json:
        if isinstance(raw, list):
            return [followed(item) for item in raw if (read_choice(followed(item)) or Choice("")).tool in offered]
        if not isinstance(raw, dict):
            return raw
        return {k: renamed.get(v, v) if k == "name" and isinstance(v, str) else followed(v) for k, v in raw.items()}

    for key in ("tool_choice", "function_call"):
        if choice := read_choice(after := followed(work.body.get(key))):
            work.body[key] = after
            if (choice.tool and choice.tool not in offered) or not offered:
                work.drop(key, "the tools that it is about are not offered.", both_arms=False)
    if not offered:
        work.drop("parallel_tool_calls", "no tools are offered.", both_arms=False)


def without_side_effects(work: Working, host: str, provider_tools: bool) -> None:
    if "prompt" in work.body and work.api == "openai-responses" and work.body["prompt"]:
        raise StudioError(
            "This request names a prompt that was saved at OpenAI, which the log does not hold and the API no "
            "longer takes. Replay it on another API to go without it."
        )
    for key in _ON_THE_SERVER:
        work.drop(key, "the history is written out instead, and nothing is added to a live conversation.")
    for key in () if provider_tools else _ACTS_ON_THE_WORLD:
        work.drop(key, "a replay must not act on the world.")
    for turn, place, item in work.each(Unknown):
        hosted_tools = [t for t in as_list(dig(item.raw, "tools")) if dig(t, "type") == "mcp"]
        if item.kind == "item_reference":
            raise StudioError(f"Message {turn.index} points at an item on OpenAI's server that is not in the log.")
        if not provider_tools and (item.kind.startswith("mcp_approval") or hosted_tools):
            turn.parts[place] = None
            work.changes.add("Left out what would let the provider call a remote tool.", turn)
    if work.body.get("stream"):
        work.force("stream", False, "Asked for the reply in one piece, not as a stream.")
    for key in ("stream_options", "background_options", "background"):
        if work.body.get(key) is not False:
            work.drop(key, "the reply is awaited in one piece.")
    if host in _NO_STORE_FIELD:
        work.drop("store", "this provider refuses the field.")
    elif work.api != "anthropic":
        work.force("store", False, "Set 'store' to false, so that the provider does not keep the replay.")
    if work.api == "openai-chat":
        work.drop("metadata", "it is only allowed on a stored call.")
        if work.body.get("n") not in (None, 1):
            work.drop("n", "each sample is one reply.")


def fit_model(work: Working, sampling_chosen: bool) -> None:
    if work.api == "anthropic":
        _fit_claude(work, sampling_chosen)
    else:
        _fit_openai(work)


def _fit_openai(work: Working) -> None:
    body, chat = work.body, work.api == "openai-chat"
    effort_key = "reasoning_effort" if chat else "reasoning"
    if chat and work.any_model(models.is_openai) and not work.proven:
        for key in _OTHER_SERVERS:
            work.drop(key, "only other servers take it.")
    if work.any_model(lambda model: (models.gpt_version(model) or (9, 9)) < (5, 0)):
        work.drop(effort_key, "this model does not reason.")
    recent = [model for model in work.models if (models.gpt_version(model) or (0, 0)) >= (5, 4)]
    if chat and work.offered and any(models.reasons(model, body.get(effort_key)) for model in recent):
        sentence = "Set 'reasoning_effort' to none, as this model cannot reason and call tools here. Responses can."
        work.force(effort_key, "none", sentence)
    effort = body.get(effort_key) if chat else dig(body, effort_key, "effort")
    if work.any_model(lambda model: models.reasons(model, effort)):
        for key in ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logprobs", "top_logprobs"):
            if not (work.proven and body.get(key) in (_DEFAULTS.get(key), None)):
                work.drop(key, "a model that reasons refuses it.")
    if chat and work.any_model(models.is_reasoner):
        for key in ("stop", "logit_bias") if work.proven else ("stop", "logit_bias", "n"):
            work.drop(key, "this model refuses it.")
        if body.get("max_tokens") is not None:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
            work.changes.add("Sent 'max_tokens' as 'max_completion_tokens', as this model requires.")
    if isinstance(limit := body.get("max_output_tokens"), int) and limit < 16:
        work.force("max_output_tokens", 16, "Raised 'max_output_tokens' to 16, the least that this API takes.")


def _fit_claude(work: Working, sampling_chosen: bool) -> None:
    body = work.body
    versions = [version for model in work.models if (version := models.claude_version(model))]
    newest, oldest = max(versions, default=(0, 0)), min(versions, default=(9, 9))
    if not sampling_chosen or newest >= (4, 7):
        for key in models.SAMPLING:
            work.drop(key, "Anthropic's API no longer takes it.")
    if body.get("max_tokens") is None:
        limit = DEFAULT_MAX_TOKENS + (dig(body, "thinking", "budget_tokens") or 0)
        work.force("max_tokens", limit, f"Set 'max_tokens' to {limit:,}, as this API requires a limit.")
    if work.proven:
        return
    thinking = dig(body, "thinking", "type")
    if thinking == "enabled" and newest >= (4, 7):
        adaptive = without(body["thinking"], "budget_tokens") | {"type": "adaptive"}
        work.force("thinking", adaptive, "Made thinking adaptive, as this model takes no budget for it.")
    elif (thinking == "adaptive" and oldest < (4, 6)) or (thinking == "disabled" and _always_thinks(work)):
        work.drop("thinking", f"this model refuses '{thinking}'.")
    if dig(body, "tool_choice", "type") in ("any", "tool") and _always_thinks(work):
        auto = without(body["tool_choice"], "name") | {"type": "auto"}
        work.force("tool_choice", auto, "Left the choice of tool to the model, which refuses to be forced.")


def _always_thinks(work: Working) -> bool:
    return work.any_model(lambda m: (models.claude_version(m) or (0, 0)) >= (5, 1) and not re.search("haiku", m))
