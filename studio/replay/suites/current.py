"""Puts the user's current tools and prompt in place of those that a suite was saved with."""

from collections.abc import Sequence

from importers.sources.tool_definitions import specs_in
from storage.model import JsonObject, Supplied, ToolSpec
from studio.replay.suites import suites

_Names = frozenset[str]


def applied(
    lines: Sequence[JsonObject], files: Sequence[tuple[ToolSpec, ...]], system: str | None
) -> tuple[list[JsonObject], int]:
    """Also returns how many lines keep their saved tools, since no file holds the tools of their agent.

    A suite may have cases from several agents, which are told apart by the names of their tools.
    """
    saved = [_names(specs_in(line.get("tools"))) for line in lines]
    agents = set(saved)
    current: dict[_Names, tuple[ToolSpec, ...]] = {}
    for agent in agents:
        if own := [tools for tools in files if _is_for(agent, _names(tools), agents)]:
            tools = max(own, key=lambda tools: len(_names(tools) & agent))
            # One file may hold the tools of all the agents.
            foreign = {name for other in agents if not _related(agent, other) for name in other} - agent
            current[agent] = tuple(tool for tool in tools if tool.name not in foreign)
    updated = [
        suites.with_supplied(line, Supplied(current.get(agent, ()), system)) if agent in current or not files else line
        for line, agent in zip(lines, saved, strict=True)
    ]
    return updated, sum(agent not in current for agent in saved)


def _names(tools: Sequence[ToolSpec]) -> _Names:
    return frozenset(tool.name for tool in tools)


def _related(agent: _Names, other: _Names) -> bool:
    """Whether they are one agent, before and after it gained a tool."""
    return agent <= other or other <= agent


def _is_for(agent: _Names, file: _Names, agents: set[_Names]) -> bool:
    """Not if all that it has of this agent's tools are some that another agent, which it fits better, has too."""
    return agent <= file or not any(agent & file < other & file for other in agents if not _related(agent, other))
