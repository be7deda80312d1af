"""Puts the user's current tools and prompt in place of those that a suite was saved with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from importers import wire
from importers.sources.tool_definitions import specs_in
from importers.values import without
from storage.model import Api, Json, JsonObject, StudioError, Supplied, ToolSpec, to_json
from studio.analysis.run import Run
from studio.replay.planning.plan import translated
from studio.replay.playback.cases import runs_of
from studio.replay.suites import suites
from studio.replay.suites.agents import Agents, Names, names_of

_PROMPT_KEYS = ("system", "instructions")
_SETUP_KEYS = ("tools", "functions", *_PROMPT_KEYS)


@dataclass(frozen=True)
class Current:
    lines: list[JsonObject]
    frozen: int  # how many keep their saved tools, since nothing that was given is of their agent
    notes: list[str]


def applied(
    lines: Sequence[JsonObject],
    files: Sequence[tuple[ToolSpec, ...]],
    system: str | None,
    start_agent: Callable[[JsonObject], Run] | None = None,
) -> Current:
    """`start_agent` gives the first request that the agent sends for a line. It outranks `files` and `system`."""
    saved = [(names_of(specs_in(line.get("tools"))), _prompt(line)) for line in lines]
    agents = Agents(saved)
    in_files = {agent: own for agent in dict(saved) if (own := agents.own_tools(agent, files)) is not None}
    requests: dict[tuple[Names, str], Run] = {}
    updated: list[JsonObject] = []
    frozen, notes = 0, list[str]()
    for line, (agent, prompt) in zip(lines, saved, strict=True):
        if start_agent:
            # The agent is started once for all the cases that were saved with the same tools and prompt.
            request = requests[agent, prompt] = requests.get((agent, prompt)) or start_agent(line)
            offered = _offered(request)
            if agents.sends(agent, offered) and not _follows_a_hand_off(line, agent, offered):
                line, differences = _with_request(line, request)
                updated.append(line)
                notes += differences
                continue
        frozen += agent not in in_files
        takes_files = agent in in_files or not (files or start_agent)
        updated.append(suites.with_supplied(line, Supplied(in_files.get(agent, ()), system)) if takes_files else line)
    if start_agent and frozen == len(lines):
        raise StudioError(
            "The command's first request is not from the agent of these cases; perhaps it hands over to that later. "
            "Nothing of your code would be tested. Give a command that starts it, or give its tools with --tools."
        )
    return Current(updated, frozen, list(dict.fromkeys(notes)))


def _offered(request: Run) -> Names:
    return names_of(request.setup(request.transcript.decisions[0]).tools)


def _follows_a_hand_off(line: JsonObject, agent: Names, offered: Names) -> bool:
    """Then its history holds a call to a tool that the first agent has, and its own lacks."""
    [run] = runs_of(None, [suites.case_of(line)])
    return not agent <= offered and any(action.call.name in offered - agent for action in run.actions)


def _prompt(line: JsonObject) -> str:
    return to_json([_opening(line["api"], line["messages"]), *map(line.get, _PROMPT_KEYS)])


def _opening(api: Api, history: Sequence[Json]) -> list[Json]:
    return list(takewhile(lambda raw: wire.decode(api, raw).role == "system", history))


def _with_request(line: JsonObject, request: Run) -> tuple[JsonObject, list[str]]:
    """The line with the request's tools and prompt, or with none where it has none, and what the user should know."""
    api, decision = line["api"], request.transcript.decisions[0]
    notes = [] if _offered(request) else ["The command's first request offers no tools, so the cases get none."]
    if api == decision.api:
        body = request.logged_request(decision, inline=True)
    else:
        body, _ = translated(request, decision, api)
        titles = wire.WIRES[decision.api].TITLE, wire.WIRES[api].TITLE
        notes.append("The command uses {}. Its tools and prompt were translated to the cases' {}.".format(*titles))
    model = decision.request.get("model")
    if model and line.get("model", model) != model:
        notes.append(f"The command asks for {model}, and cases name {line['model']}. Choose one with --model.")
    settings, history = wire.split_request(api, body)
    conversation = line["messages"][len(_opening(api, line["messages"])) :]
    return {
        **({"model": model} if model else {}),
        **without(line, *_SETUP_KEYS),
        **{key: settings[key] for key in _SETUP_KEYS if settings.get(key)},
        "messages": [*_opening(api, history), *conversation],
    }, notes
