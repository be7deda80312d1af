"""Turns a decision and its edits into the two requests of a replay, or refuses before anything is sent."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from importers import wire
from importers.credentials import MASK
from importers.values import as_list, as_name, without
from storage.gaps import Gap
from storage.model import Api, Decision, Json, JsonObject, StudioError, ToolResult, ToolSpec, to_json
from studio.analysis.run import Run
from studio.providers.endpoints import API_NAMES, Endpoint
from studio.replay.edits.model import Edits
from studio.replay.planning import apply
from studio.replay.translate import history, models, pairing, settings, tools
from studio.replay.translate.blocks import with_text
from studio.replay.translate.working import Changes, Tool, Turn, Working, spread

_MAX_ANTHROPIC_BYTES = 32 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Plan:
    api: Api
    control: JsonObject
    edited: JsonObject | None  # None without edits
    changes: list[str]  # all that differs from the recording, other than the edits
    endpoint: Endpoint  # with its API settled; send to this one
    # The name that each arm sends, by recorded name, for tools that go by another.
    control_names: Mapping[str, str] = field(default_factory=dict)
    edited_names: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Arm:
    work: Working
    request: JsonObject
    names: dict[str, str]


def plan(run: Run, decision: Decision, edits: Edits, endpoint: Endpoint, *, provider_tools: bool = False) -> Plan:
    """`provider_tools` is the user's approval to keep tools that the provider runs, which can act on the world."""
    planned = preview(run, decision, edits, endpoint, provider_tools=provider_tools)
    endpoint = planned.endpoint
    for request in filter(None, (planned.control, planned.edited)):
        model = as_name(request.get("model"))
        if not model:
            raise StudioError("The log does not name the model. Name the model to replay on.")
        if endpoint.hosted and not endpoint.model and _foreign(planned.api, model):
            raise StudioError(f"{endpoint.host} does not serve {model}. Name a model of its own, or another endpoint.")
        if planned.api == "anthropic" and (size := len(json.dumps(request))) > _MAX_ANTHROPIC_BYTES:
            raise StudioError(f"The request is {size / 2**20:.0f} MB, and Anthropic takes 32. Prune old results.")
    return planned


def _foreign(api: Api, model: str) -> bool:
    if api == "anthropic":
        return not model.startswith("claude-")
    return not models.is_openai(model)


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
    unset = set().union(*(arm.work.unset for arm in arms))
    control, *edited = [_encodable(without(arm.request, *unset), planner.changes) for arm in arms]
    return Plan(
        endpoint.api,
        control,
        edited[0] if edited else None,
        planner.changes.sentences(),
        endpoint,
        arms[0].names,
        arms[-1].names,
    )


def translated(run: Run, decision: Decision, api: Api) -> tuple[JsonObject, list[str]]:
    """The request as a replay on `api` would send it, and how that differs from the recording."""
    planned = preview(run, decision, Edits(), Endpoint(api))
    return planned.control, planned.changes


def system_prompt(run: Run, decision: Decision) -> str:
    """The text that `Edits.system` replaces."""
    first = run.as_sent(decision, decision.context[0][0]) if decision.context else None
    return run.setup(decision).system or (first.text if first and first.role == "system" else "")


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
        assert endpoint.api
        self.run, self.decision, self.endpoint, self.provider_tools = run, decision, endpoint, provider_tools
        self.api: Api = endpoint.api
        self.setup, self.edits = run.setup(decision), edits
        self.recorded_model = as_name(decision.request.get("model")) or run.model(decision)
        self.model = endpoint.model or self.recorded_model
        self.models = tuple(dict.fromkeys(filter(None, (self.model, edits.model))))
        self.same_model = set(self.models) <= {self.recorded_model, decision.model}
        # Many servers speak Chat Completions, each with fields of its own.
        same_server = self.same_model or self.api != "openai-chat" or models.is_openai(self.recorded_model or "")
        self.exact = decision.recorded and self.api == decision.api and same_server
        self.proven = self.exact and decision.error is None and self.same_model and not edits.settings
        self.sampling_chosen = any(edits.settings.get(key) is not None for key in models.SAMPLING)

    def arms(self, reasoning_lost: str | None = None) -> list[_Arm]:
        """The control, and the edited request if there is one. `changes` then tells how they were made."""
        self.changes = Changes()
        self._describe()
        return [self._arm(edits, reasoning_lost) for edits in ([None, self.edits] if self.edits else [None])]

    def _describe(self) -> None:
        add = self.changes.add
        if self.api != self.decision.api:
            add(f"Translated from {API_NAMES[self.decision.api]} to {API_NAMES[self.api]}.")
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
        work = self._start()
        tools.fit(work, self.provider_tools)
        merged, chosen = {}, {}
        if edits:
            apply.apply_to_history(work, edits)
            merged = apply.apply_to_tools(work, edits)
            chosen = apply.apply_to_settings(work, edits)
            work.body |= {"model": edits.model} if edits.model else {}
        settings.without_side_effects(work, self.endpoint.host, self.provider_tools)
        names = tools.rename_calls(work, merged)
        settings.follow_tools(work, names)
        settings.fit_model(work, self.sampling_chosen)
        for key, value in chosen.items():
            if work.body.get(key) != value:
                reasons = [sentence for sentence in self.changes.sentences() if f"'{key}'" in sentence]
                raise StudioError(" ".join([f"The setting '{key}' cannot be sent as edited. Undo it.", *reasons]))
        tools.write(work)
        request = _finished(work, reasoning_lost)
        if names and self.api == "anthropic":
            request["messages"] = tools.with_references(request["messages"], names)
        return _Arm(work, request, names)

    def _start(self) -> Working:
        decision, api = self.decision, self.api
        same = api == decision.api
        body = dict(decision.request) if same else settings.carried(decision.request, decision.api, api, self.changes)
        if self.model:
            body = body | {"model": self.model} if "model" in body else {"model": self.model} | body
        legacy = self.exact and bool(body.get("functions"))
        if not legacy and body.pop("functions", None):
            body.pop("function_call", None)
            self.changes.add("Sent 'functions' as 'tools'.")

        def own(spec: ToolSpec) -> ToolSpec:
            as_is = same and not self.setup.tools_supplied and (legacy or tools.in_own_shape(spec, api))
            return spec if as_is else replace(spec, raw=None)

        offered = [Tool(spec, spec) for spec in map(own, self.setup.tools)]
        turns = [history.turn_for(api, m, index, self.exact, self.changes) for index, m in self.run.context(decision)]
        return Working(
            api,
            decision.api,
            body,
            self.setup.system,
            offered,
            turns,
            self.changes,
            self.exact,
            self.models,
            self.proven,
        )

    def reasoning_lost(self, arms: list[_Arm]) -> str | None:
        """Why neither arm may keep the recorded reasoning, if there is such a reason."""
        if not any(history.holds_reasoning(m) for _, m in self.run.context(self.decision) if m.api == self.api):
            return None
        if not self.same_model:
            return "it belongs to another model."
        if self.api == "openai-chat" and (not self.exact or arms[0].work.any_model(models.is_openai)):
            return "this API does not take it back."
        if self.api == "anthropic" and arms[0].work.any_model(models.binds_thinking):
            signed = ("system", "tools", "messages")
            logged = self.run.logged_request(self.decision, inline=True)
            if not self.exact or any(to_json(a.request.get(k)) != to_json(logged.get(k)) for a in arms for k in signed):
                return "its signature covers the exact prompt, tools and history, so both arms go without it."
        return None


def _finished(work: Working, reasoning_lost: str | None = None) -> JsonObject:
    history.drop_reasoning(work, reasoning_lost)
    history.fit_parts(work)
    history.fit_roles(work)
    pairing.repair(work)
    history.end_with_a_prompt(work)
    request = wire.join_request(work.api, work.body, history.WRITERS[work.api].write(work))
    return _with_system(work, request)


def _with_system(work: Working, request: JsonObject) -> JsonObject:
    api = wire.WIRES[work.api]
    if work.system == api.system(request):
        return request
    if not (work.system or "").strip():
        return without(request, "system", "instructions")
    assert work.system
    blocks = as_list(request.get("system"))
    if blocks and all(isinstance(block, dict) and isinstance(block.get("text"), str) for block in blocks):
        texts = spread([block["text"] for block in blocks], work.system)
        return request | {"system": [with_text(b, text) for b, text in zip(blocks, texts, strict=True) if text]}
    return api.with_system(request, work.system)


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
    changes = Changes()
    turns = [Turn.of(wire.decode(api, raw)) for raw in sent]
    turns += [history.turn_for(api, wire.decode(api, raw), None, False, changes) for raw in reply_messages]
    if results:
        turns.append(Turn("tool", list(results)))
    turns += said
    work = Working(api, api, dict(body), wire.WIRES[api].system(body), [], turns, changes, exact=True)
    offered = wire.WIRES[api].tools(body)
    work.tools = [Tool(spec, spec) for spec in offered]
    tools.rename_calls(work, {})
    work.proven = True  # the server has taken this request, and wrote this reply
    if (choice := settings.read_choice(body.get("tool_choice"))) and choice.tool:
        # A named tool is forced for one call; kept, it would be called for ever.
        del work.body["tool_choice"]
    return _encodable(_finished(work), changes)
