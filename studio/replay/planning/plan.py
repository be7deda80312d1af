"""Turns a decision and its edits into the two requests of a replay, or refuses before anything is sent."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from importers import wire
from importers.credentials import MASK
from importers.values import as_list, as_name, without
from importers.wire.namespaces import with_calls_named
from storage.gaps import Gap
from storage.model import Api, Decision, Json, JsonObject, StudioError, ToolResult, to_json
from studio.analysis.run import Run
from studio.providers.base import Provider
from studio.providers.blocks import with_text
from studio.providers.changes import Change, Changes
from studio.providers.draft import Draft, Tool, Turn, spread
from studio.providers.endpoints import Endpoint
from studio.providers.models import profile
from studio.providers.recorded_settings import read_choice
from studio.providers.registry import provider_for
from studio.replay.edits.model import Edits
from studio.replay.planning import apply, history, pairing, settings, tools

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Plan:
    api: Api
    control: JsonObject
    edited: JsonObject | None  # None without edits
    changes: list[Change]  # all that differs from the recording, other than the edits
    endpoint: Endpoint  # with its API settled; send to this one
    # The name that each arm sends, by recorded name, for tools that go by another.
    control_names: Mapping[str, str] = field(default_factory=dict)
    edited_names: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # to send with either request


@dataclass(frozen=True)
class _Arm:
    draft: Draft
    request: JsonObject


def plan(run: Run, decision: Decision, edits: Edits, endpoint: Endpoint, *, provider_tools: bool = False) -> Plan:
    """`provider_tools` is the user's approval to keep tools that the provider runs, which can act on the world."""
    planned = preview(run, decision, edits, endpoint, provider_tools=provider_tools)
    endpoint, provider = planned.endpoint, planned.endpoint.provider
    for request in filter(None, (planned.control, planned.edited)):
        model = as_name(request.get("model"))
        if not model:
            raise StudioError("The log does not name the model. Name the model to replay on.")
        if endpoint.is_local_model and model != endpoint.model:
            raise StudioError(f"The small local model cannot stand in for {model}. Undo that edit, or send elsewhere.")
        if endpoint.hosted and not endpoint.model and not _is_own_name(provider, model):
            raise StudioError(f"{endpoint.host} does not serve {model}. Name a model of its own, or another endpoint.")
        if (most := provider.max_request_bytes) and (size := len(json.dumps(request))) > most:
            raise StudioError(
                f"The request is {size / 2**20:.0f} MB, and this API takes {most >> 20}. Prune old results."
            )
    return planned


def _is_own_name(provider: Provider, model: str) -> bool:
    """A cloud or a gateway puts a prefix of its own before the vendor's name for a model."""
    return profile(model).vendor == provider.vendor and not re.match(r"[a-z.]+[./]", model)


def preview(run: Run, decision: Decision, edits: Edits, endpoint: Endpoint, *, provider_tools: bool = False) -> Plan:
    """As `plan`, for reading or copying: it does not ask whether the endpoint can serve the request."""
    endpoint = endpoint.on(decision.api)
    assert endpoint.api
    if Gap.HISTORY_ON_SERVER in decision.gaps:
        raise StudioError(
            f"{Gap.HISTORY_ON_SERVER} A replay would not see what the model saw. "
            "Import a log that has the earlier calls."
        )
    planner = _Planner(run, decision, edits, endpoint, provider_tools)
    arms = planner.arms()
    if reason := planner.reasoning_lost(arms):
        arms = planner.arms(reason)
    unset = set().union(*(arm.draft.unset for arm in arms))
    control, *edited = [_encodable(without(arm.request, *unset), planner.changes) for arm in arms]
    planner.provider.fit_headers(arms[0].draft, [control, *edited])
    return Plan(
        endpoint.api,
        control,
        edited[0] if edited else None,
        list(planner.changes),
        endpoint,
        tools.sent_names(arms[0].draft, arms[0].request),
        tools.sent_names(arms[-1].draft, arms[-1].request),
        arms[0].draft.headers,
    )


def translated(run: Run, decision: Decision, api: Api) -> tuple[JsonObject, list[str]]:
    """The request as a replay on `api` would send it, and how that differs from the recording."""
    planned = preview(run, decision, Edits(), Endpoint(api))
    return planned.control, list(map(str, planned.changes))


def fitted(edits: Edits, run: Run, decision: Decision) -> Edits:
    """The part of `edits` that bears on this decision. Message edits only mean something in their own transcript."""
    offered = run.setup(decision).by_name

    def seen(index: int) -> bool:
        return any(start <= index < stop for start, stop in decision.context)

    kept = {n: e for n, e in edits.tools.items() if n in offered or (e and not e.existing and not e.merge_into)}
    targets = {*offered, *kept, *(edit.name for edit in kept.values() if edit)}
    return replace(
        edits,
        tools={n: e for n, e in kept.items() if not (e and e.merge_into) or e.merge_into in targets},
        messages={index: text for index, text in edits.messages.items() if seen(index)},
        results={place: edit for place, edit in edits.results.items() if seen(place.message)},
    )


class _Planner:
    def __init__(self, run: Run, decision: Decision, edits: Edits, endpoint: Endpoint, provider_tools: bool) -> None:
        self.run, self.decision, self.endpoint, self.provider_tools = run, decision, endpoint, provider_tools
        self.provider = endpoint.provider
        self.api = self.provider.api
        self.setup, self.edits = run.setup(decision), edits
        self.recorded_model = as_name(decision.request.get("model")) or run.model(decision)
        self.model = endpoint.model or self.recorded_model
        self.models = tuple(dict.fromkeys(filter(None, (self.model, edits.model))))
        self.same_model = set(self.models) <= {self.recorded_model, decision.model}
        from_vendor = profile(self.recorded_model).vendor == self.provider.vendor
        same_server = self.same_model or from_vendor or not self.provider.fields_vary_by_server
        self.exact = decision.recorded and self.api == decision.api and same_server
        self.proven = self.exact and decision.error is None and self.same_model and not edits.settings

    def arms(self, reasoning_lost: str | None = None) -> list[_Arm]:
        """The control, and the edited request if there is one. `changes` then tells how they were made."""
        self.changes = Changes()
        self._describe()
        return [self._arm(edits, reasoning_lost) for edits in ([None, self.edits] if self.edits else [None])]

    def _describe(self) -> None:
        add = self.changes.add
        if self.api != self.decision.api:
            add(f"Translated from {wire.WIRES[self.decision.api].TITLE} to {wire.WIRES[self.api].TITLE}.")
            if headers := self.run.headers(self.decision):
                add(f"Left out headers that this API does not have: {', '.join(headers)}.")
        if self.model != self.recorded_model:
            logged = f"has {self.recorded_model}" if self.recorded_model else "names no model"
            add(f"Sent to {self.model}; the log {logged}.")
        for gap in self.run.gaps(self.decision):
            add(f"Missing from the replay: {gap}")
        if self.setup.tools_supplied:
            add("The tool definitions are the ones that you supplied.")
        if self.setup.system_supplied:
            add("The system prompt is the one that you supplied.")

    def _arm(self, edits: Edits | None, reasoning_lost: str | None) -> _Arm:
        draft = self._start()
        tools.fit(draft, self.provider_tools)
        merged, chosen = {}, {}
        if edits:
            apply.apply_to_history(draft, edits)
            merged = apply.apply_to_tools(draft, edits)
            chosen = apply.apply_to_settings(draft, edits)
            draft.body |= {"model": edits.model} if edits.model else {}
        settings.remove_side_effects(draft, self.provider, self.endpoint.host, self.provider_tools)
        tools.rename_calls(draft, merged)
        settings.follow_tools(draft)
        settings.fit_output_limit(draft)
        self.provider.fit_settings(draft)
        settings.fit_streaming(draft, self.provider)
        for key, value in chosen.items():
            if draft.body.get(key) != value:
                reasons = [str(change) for change in self.changes if change.setting == key]
                raise StudioError(" ".join([f"The setting '{key}' cannot be sent as edited. Undo it.", *reasons]))
        tools.check_count(draft)
        self.provider.write_tools(draft)
        return _Arm(draft, finished(draft, self.provider, reasoning_lost))

    def _start(self) -> Draft:
        decision, provider = self.decision, self.provider
        body = settings.without_client_options(decision.request, decision.api, self.changes)
        if self.api != decision.api:
            body = settings.translated(body, provider, self.changes)
        if self.model:
            body = body | {"model": self.model} if "model" in body else {"model": self.model} | body
        if not (self.exact and body.get("functions")) and body.pop("functions", None):
            body.pop("function_call", None)
            self.changes.add("Sent 'functions' as 'tools'.")
        draft = Draft(
            self.api,
            decision.api,
            body,
            self.setup.system,
            self.changes,
            self.exact,
            tuple(map(profile, self.models)),
            self.same_model,
            self.proven,
            edited_settings=frozenset(key for key, value in self.edits.settings.items() if value is not None),
            headers=dict(self.run.headers(decision)) if self.api == decision.api else {},
        )
        context, offered = self.run.context(decision), self.setup.by_name
        draft.turns = [history.turn_for(draft, provider, offered, message, index) for index, message in context]
        draft.tools = tools.recorded(draft, provider, self.setup.tools)
        return draft

    def reasoning_lost(self, arms: list[_Arm]) -> str | None:
        """Why neither arm may keep the recorded reasoning, if there is such a reason."""
        context = self.run.context(self.decision)
        if not any(self.provider.holds_reasoning(message) for _, message in context if message.api == self.api):
            return None
        if not self.same_model:
            return "it belongs to another model."
        logged = self.run.logged_request(self.decision, inline=True)
        return self.provider.why_reasoning_is_invalid(arms[0].draft, [arm.request for arm in arms], logged)


def finished(draft: Draft, provider: Provider, reasoning_lost: str | None = None) -> JsonObject:
    provider.drop_reasoning(draft, reasoning_lost)
    history.drop_signatures(draft, provider)
    history.fit_parts(draft, provider)
    provider.arrange(draft)
    pairing.repair(draft, provider)
    history.end_with_a_prompt(draft, provider)
    request = wire.join_request(draft.api, draft.body, provider.write(draft))
    return _with_system(draft, request)


def _with_system(draft: Draft, request: JsonObject) -> JsonObject:
    api = wire.WIRES[draft.api]
    if draft.system == api.system(request):
        return request
    if not (draft.system or "").strip():
        return without(request, "system", "instructions")
    assert draft.system
    blocks = as_list(request.get("system"))
    if blocks and all(isinstance(block, dict) and isinstance(block.get("text"), str) for block in blocks):
        texts = spread([block["text"] for block in blocks], draft.system)
        return request | {"system": [with_text(b, text) for b, text in zip(blocks, texts, strict=True) if text]}
    return api.with_system(request, draft.system)


def _encodable(request: JsonObject, changes: Changes) -> JsonObject:
    """Logs can hold what JSON on the wire cannot."""
    text = to_json(request)
    if MASK in text:
        changes.add("Credentials inside the request were masked on import, and are sent masked.")
    if not (_SURROGATE.search(text) or "NaN" in text or "Infinity" in text):
        return request

    def no_number(name: str) -> None:
        changes.add(f"Sent null in place of {name}, which is not JSON.")

    if _SURROGATE.search(text):
        changes.add("Replaced broken characters (lone surrogates), which providers refuse.")
    cleaned: JsonObject = json.loads(_SURROGATE.sub("\ufffd", text), parse_constant=no_number)
    return cleaned


def continued(
    api: Api,
    request: JsonObject,
    reply_messages: Iterable[Json],
    results: Sequence[ToolResult] = (),
    said: Iterable[Turn] = (),
) -> JsonObject:
    """The next request: `request`, the model's reply to it, the results of its calls, then what the user says."""
    body, sent = wire.split_request(api, request)
    provider, changes, dialect = provider_for(api), Changes(), wire.WIRES[api]
    offered = {spec.name: spec for spec in dialect.tools(request)}
    model = profile(as_name(body.get("model")))
    # A reply is not yet in the form of a request, so it is not exact.
    draft = Draft(api, api, dict(body), dialect.system(body), changes, False, (model,), same_model=True, proven=False)
    draft.tools = [Tool(spec, spec) for spec in offered.values()]
    draft.turns = [Turn.of(with_calls_named(wire.decode(api, raw), offered)) for raw in sent]
    draft.turns += [history.turn_for(draft, provider, offered, wire.decode(api, raw), None) for raw in reply_messages]
    if results:
        draft.turns.append(Turn("tool", list(results)))
    draft.turns += said
    tools.rename_calls(draft, {})
    draft.exact = draft.proven = True  # the server has taken this request, and wrote this reply
    if (choice := read_choice(body.get("tool_choice"))) and choice.tool:
        # A named tool is forced for one call; kept, it would be called for ever.
        del draft.body["tool_choice"]
    return _encodable(finished(draft, provider), changes)
