"""A span that describes a model call, as a request and a reply in one API's shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from importers import neutral, wire
from importers.calls.exchange import Exchange, Pool
from importers.sources import dialects
from importers.sources.tool_definitions import specs_in
from importers.sources.tracers import histories, payloads, spans
from importers.sources.tracers.memo import Memo
from importers.sources.tracers.payloads import Answered, Asked
from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_list, as_name, as_text, dig, parsed
from importers.wire import WIRES
from importers.wire.client_options import kept_headers
from importers.wire.common import Reply
from importers.wire.detect import api_of_messages, api_of_request
from storage.gaps import Gap
from storage.model import Api, Json, JsonObject, Message, ToolCall, ToolSpec, to_json

_REDACTION_MARKS = ("__REDACTED__", "redacted-by-litellm", "litellm_truncated", "<truncated due to size")
_MODEL_KEYS = (
    *("gen_ai.response.model", "llm.model_name", spans.MODEL, "mlflow.llm.model", "langfuse.observation.model.name"),
    *("gen_ai.request.model", "ai.model.id"),
)
_TOOL_FIELDS = ("tools", "functions", "toolConfig")
_PROMPT_FIELDS = ("instructions", "system", "system_instruction")  # they stay text, even where that is JSON
# A Responses reply repeats these from its request.
_ECHOED = ("instructions", "tools", "tool_choice", "temperature", "previous_response_id", "conversation")


@dataclass(eq=False)
class Call:
    span: Span
    memo: Memo  # of one assembly. The span's may last as long as its run is followed, and would fill with repairs
    pool: Pool  # likewise
    api: Api
    settings: JsonObject  # the request without its history
    history: list[Json]
    reply: Reply | None  # `answer_with` changes it, and `said` and `made` with it
    response: Json
    model: str | None
    verbatim: bool  # the span held the provider's own request
    gaps: tuple[Gap, ...]
    repaired: bool  # part of the request was worked out, or came from another span
    headers: Mapping[str, str]
    said: list[Message] = field(init=False)
    made: list[ToolCall] = field(init=False)

    def __post_init__(self) -> None:
        self.answer_with(self.reply)

    def answer_with(self, reply: Reply | None) -> None:
        self.reply = reply
        self.said = self.decoded(reply.messages) if reply else []
        self.made = [part for message in self.said for part in message.parts if type(part) is ToolCall]

    @property
    def has_tools(self) -> bool:
        if self.settings.keys().isdisjoint(_TOOL_FIELDS):
            return False
        return self.memo.one(_offers_tools, self.memo.shared(list(map(self.settings.get, _TOOL_FIELDS))), self.api)

    @property
    def has_system(self) -> bool:
        return _has_system(self.api, self.settings, self.history, self.memo)

    def complete_from(self, agent: Span) -> None:
        """Some emitters log the prompt and the tools once, on the agent's span."""
        prompt, specs = self.memo.one(_given_by, agent)
        if not (prompt or specs) or (self.has_system and self.has_tools):
            return
        provider = WIRES[self.api]
        before = request = wire.join_request(self.api, self.settings, self.history)
        if prompt and not self.has_system:
            request = provider.with_system(request, prompt)
        if specs and not self.has_tools:
            request = provider.with_tools(request, specs)
        self.settings, self.history = wire.split_request(self.api, request)
        self.repaired |= request is not before

    def decoded(self, raws: list[Json]) -> list[Message]:
        return [turn.message for turn in self.pool.turns(self.api, raws)]

    def exchange(self, *, recorded: bool) -> Exchange:
        start, end = self.span.start, self.span.end
        return Exchange(
            self.api,
            wire.join_request(self.api, self.settings, self.history),
            self.response,
            self.reply,
            error=None if self.reply else self.span.error,
            model=self.model,
            started_at=start,
            seconds=round(end - start, 6) if start and end and end >= start else None,
            recorded=recorded and not self.repaired,
            gaps=self.gaps,
            headers=self.headers,
        )


def _offers_tools(fields: list[Json], api: Api) -> bool:
    return bool(WIRES[api].tools(dict(zip(_TOOL_FIELDS, fields, strict=True))))


def _given_by(agent: Span) -> tuple[str | None, list[ToolSpec]]:
    return payloads.system(agent), specs_in(payloads.definitions(agent))


def _shared_api(asked: Asked, answered: Answered | None, memo: Memo) -> Api | None:
    """The API in whose own shape both sides are, or None if they need rewriting."""
    replies = answered.reply.messages if answered else []
    if any(memo.each(dialects.converted, [*asked.history, *replies])):
        return None
    answered_api = answered and answered.api
    if answered_api == "openai-responses" and not any(dig(raw, "tool_calls") for raw in asked.history):
        return answered_api
    shown = (asked.body and api_of_request(asked.body)) or api_of_messages(asked.history + replies)
    if shown == "anthropic" and any(dig(raw, "role") == "system" for raw in asked.history):
        return None
    if answered_api == "anthropic" and shown == neutral.API and all(map(_is_plain, asked.history)):
        return None if any(raw.get("role") not in ("user", "assistant") for raw in asked.history) else answered_api
    if answered_api:
        return shown if shown == answered_api else None
    fits = api_of_messages(replies) == shown or (shown == "anthropic" and not dig(replies, 0, "tool_calls"))
    return shown if fits or not replies else None


def _is_plain(raw: Json) -> bool:
    return isinstance(dig(raw, "content"), str) and len(raw) == 2


def _in_neutral_shape(raws: list[Json], api: Api | None, memo: Memo) -> list[Json]:
    converted = zip(raws, memo.each(dialects.converted, raws), strict=True)
    return [each for raw, known in converted for each in known or memo.one(_rewritten, raw, api)]


def _rewritten(raw: Json, api: Api | None) -> list[JsonObject]:
    return dialects.in_neutral_shape(neutral.message("user", raw) if isinstance(raw, str) else raw, api)


def _request(span: Span, api: Api, asked: Asked, settings: JsonObject, response: Json) -> JsonObject:
    """Put together from wherever the span keeps settings, tools and a system prompt."""
    provider, offered, memo = WIRES[api], settings, span.memo
    if api == "openai-responses":
        offered = offered | {key: dig(response, key) for key in _ECHOED if dig(response, key)}
    if asked.body:
        body = {**as_dict(asked.body.get("config")), **as_dict(asked.body.get("extra_body")), **asked.body}
        offered = offered | {key: value for key, value in body.items() if value is not None}
    request = {
        key: value if key in _PROMPT_FIELDS else memo.one(parsed, value)
        for key, value in offered.items()
        if key in provider.REQUEST_KEYS and key not in ("tools", "functions")
    }
    request[provider.HISTORY] = asked.history

    listed = as_list(parsed(offered.get("tools") or offered.get("functions"))) or asked.tools
    if listed := [parsed(tool) for tool in listed] or payloads.definitions(span):
        for key, tools in memo.one(_tools_field, memo.shared(listed), api).items():
            request[key] = as_dict(request.get(key)) | tools if isinstance(tools, dict) else tools

    if _has_system(api, request, asked.history, memo):
        return request
    prompt = _system_among(offered) or payloads.system(span)
    return provider.with_system(request, prompt) if prompt else request


def _has_system(api: Api, request: JsonObject, history: list[Json], memo: Memo) -> bool:
    return any(memo.one(_is_system, raw, api) for raw in history[:2]) or bool(WIRES[api].system(request))


def _is_system(raw: Json, api: Api) -> bool:
    return wire.decode(api, raw).role == "system"


def _system_among(settings: JsonObject) -> str | None:
    """As any API names it."""
    return next(filter(None, (api.system(settings) for api in WIRES.values())), None) if settings else None


def _tools_field(listed: list[Json], api: Api) -> JsonObject:
    """The definitions as they were logged if they are in the API's shape, and otherwise rewritten."""
    specs, native = specs_in(listed), WIRES[api].tools({"tools": listed})
    wrapped = all(("function" in as_dict(tool)) == (api == neutral.API) for tool in listed)
    if listed and wrapped and [spec for spec in native if spec.kind == "function" and spec in specs] == specs:
        return {"tools": listed}
    return WIRES[api].with_tools({}, specs) if specs else {}


def _is_redacted(value: Json) -> bool:
    text = to_json(value)
    return any(map(text.__contains__, _REDACTION_MARKS))


def model_call(span: Span, memo: Memo, pool: Pool) -> Call:
    """A new one each time, as repairs change it. The span is read once, however often a growing run is assembled."""
    span.call = span.call or _fields_of_call(span)
    return Call(span, memo, pool, *span.call)


def _fields_of_call(span: Span) -> tuple[Any, ...]:
    asked, answered, memo = payloads.asked(span), payloads.answered(span), span.memo
    reply, response = (answered.reply, answered.response) if answered else (None, None)
    if span.error is not None and not (reply and reply.messages):
        reply = None
    shared, messages = _shared_api(asked, answered, memo), reply.messages if reply else []
    api, gaps = shared or neutral.API, []
    # SDK wrappers log the arguments of the call, and those always name the model.
    named = {"model", "modelId"} & asked.body.keys()
    verbatim = bool(shared and named and WIRES[api].HISTORY in asked.body and "config" not in asked.body)
    if not shared:
        asked.history = _in_neutral_shape(asked.history, None, memo)
        messages = _in_neutral_shape(messages, answered.api if answered else None, memo)
    repaired = False
    if api == neutral.API and not verbatim:
        logged = histories.with_replies_joined(asked.history)
        with_results = histories.with_results_restored(logged)
        asked.history = histories.with_call_ids_restored(with_results, memo)
        gaps, repaired = [Gap.ROLES_LOST] * (logged != with_results), asked.history != logged
        messages = histories.with_replies_joined(messages)
    logged_settings = payloads.settings(span)
    if verbatim:
        request = {key: value for key, value in asked.body.items() if value is not None}
        request |= {} if isinstance(request[WIRES[api].HISTORY], str) else {WIRES[api].HISTORY: asked.history}
    else:
        request = _request(span, api, asked, logged_settings, response)

    gaps += [Gap.TRACER_DROPPED] * (span.dropped or asked.holes or payloads.is_cut(span))
    settings, history = wire.split_request(api, request)
    if verbatim:  # each body has its own copy of the tools
        settings = dict(zip(settings, memo.first_copies(list(settings.values())), strict=True))
    gaps += [Gap.TRACER_REDACTED] * any(memo.each(_is_redacted, [*settings.values(), *history]))
    usage, reason = spans.usage(span), parsed(span.first("gen_ai.response.finish_reasons", "llm.finish_reason"))
    if reply is None and usage and span.error is None:
        reply = Reply([])
    if reply:
        counted = reply.usage or usage
        if usage and counted and counted.input is None and (usage.input or counted.output is None):
            counted = replace(usage, billing=counted.billing)
        reply = Reply(
            memo.first_copies(messages) if verbatim else messages,
            spans.with_billing(span, counted),
            reply.model,
            as_name(span.first("gen_ai.response.id")) or reply.id,
            reply.stop_reason or as_text(dig(reason, 0) or reason) or None,
        )
    model = as_name(span.first(*_MODEL_KEYS) or request.get("model") or request.get("modelId"))
    headers = kept_headers(WIRES[api], None, logged_settings | asked.body)
    return api, settings, history, reply, response, model, verbatim, tuple(gaps), repaired, headers
