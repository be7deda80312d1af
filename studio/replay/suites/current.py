"""Puts the user's current tools and prompt in place of those that a suite was saved with.

A suite may have cases from several agents, which are told apart by the names of their tools.
"""

from collections.abc import Callable, Iterable, Sequence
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

_Names = frozenset[str]
_SETUP_KEYS = ("tools", "functions", "system", "instructions")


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
    saved = [_names(specs_in(line.get("tools"))) for line in lines]
    agents = set(saved)
    in_files = {agent: tools for agent in agents if (tools := _own_tools(agent, files, agents)) is not None}
    requests: dict[str, Run] = {}
    updated: list[JsonObject] = []
    frozen, notes = 0, list[str]()
    for line, agent in zip(lines, saved, strict=True):
        if start_agent:
            # The agent is started once for all the cases that were saved with the same tools and prompt.
            setup = to_json([sorted(agent), _opening(line["api"], line["messages"]), *map(line.get, _SETUP_KEYS[2:])])
            request = requests[setup] = requests.get(setup) or start_agent(line)
            if _is_sent_by(line, agent, _offered(request), agents):
                line, differences = _with_request(line, request)
                updated.append(line)
                notes += differences
                continue
        frozen += agent not in in_files
        takes_files = agent in in_files or not (files or start_agent)
        updated.append(suites.with_supplied(line, Supplied(in_files.get(agent, ()), system)) if takes_files else line)
    if start_agent and frozen == len(lines):
        raise StudioError(
            "The command's first request is from an agent that hands over to the one in these cases, so nothing of "
            "your code would be tested. Give a command that starts that agent, or give its tools with --tools."
        )
    return Current(updated, frozen, list(dict.fromkeys(notes)))


def _names(tools: Iterable[ToolSpec]) -> _Names:
    return frozenset(tool.name for tool in tools)


def _offered(request: Run) -> _Names:
    return _names(request.setup(request.transcript.decisions[0]).tools)


def _related(agent: _Names, other: _Names) -> bool:
    """Whether they are one agent, before and after it gained a tool."""
    return agent <= other or other <= agent


def _is_for(agent: _Names, given: _Names, agents: set[_Names]) -> bool:
    """Not if all that it has of this agent's tools are some that another agent, which it fits better, has too."""
    return agent <= given or not any(agent & given < other & given for other in agents if not _related(agent, other))


def _own_tools(
    agent: _Names, files: Sequence[tuple[ToolSpec, ...]], agents: set[_Names]
) -> tuple[ToolSpec, ...] | None:
    if not (own := [tools for tools in files if _is_for(agent, _names(tools), agents)]):
        return None
    tools = max(own, key=lambda tools: len(_names(tools) & agent))
    # One file may hold the tools of all the agents.
    foreign = {name for other in agents if not _related(agent, other) for name in other} - agent
    return tuple(tool for tool in tools if tool.name not in foreign)


def _is_sent_by(line: JsonObject, agent: _Names, offered: _Names, agents: set[_Names]) -> bool:
    """After a hand-off, a case's history holds a call to a tool that the first agent has and its own lacks."""
    [run] = runs_of(None, [suites.case_of(line)])
    handed_over = agent and not agent <= offered and any(each.call.name in offered - agent for each in run.actions)
    return not handed_over and _is_for(agent, offered, agents)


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
