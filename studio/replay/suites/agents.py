"""Tells apart the agents that a suite's cases came from, by the names of their tools."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from storage.model import ToolSpec

Names: TypeAlias = frozenset[str]

# Tool lists that overlap this much are taken for one agent, before and after a tool was added or renamed.
_OVERLAP_WITH_ONE_PROMPT, _OVERLAP = 0.5, 0.75


def names_of(tools: Iterable[ToolSpec]) -> Names:
    return frozenset(tool.name for tool in tools)


def _overlap(one: Names, other: Names) -> float:
    return len(one & other) / (len(one | other) or 1)


class Agents:
    def __init__(self, saved: Iterable[tuple[Names, str]]) -> None:
        """From the tools and the prompt of each case."""
        self._prompts: dict[Names, set[str]] = defaultdict(set)
        for agent, prompt in saved:
            self._prompts[agent].add(prompt)

    def _are_one(self, agent: Names, other: Names) -> bool:
        if self._prompts[agent].isdisjoint(self._prompts[other]):
            return _overlap(agent, other) >= _OVERLAP
        return agent <= other or other <= agent or _overlap(agent, other) >= _OVERLAP_WITH_ONE_PROMPT

    def sends(self, agent: Names, offered: Names) -> bool:
        """Whether a request with these tools is this agent's: no other agent is closer to it."""
        closest = max(_overlap(other, offered) for other in self._prompts)
        owners = (other for other in self._prompts if _overlap(other, offered) == closest)
        return not agent or any(self._are_one(agent, owner) for owner in owners)

    def own_tools(self, agent: Names, files: Sequence[tuple[ToolSpec, ...]]) -> tuple[ToolSpec, ...] | None:
        """From the file that fits it best, if any does. One file may hold the tools of all the agents."""
        nested = {other for other in self._prompts if agent <= other or other <= agent}
        others = [other for other in self._prompts.keys() - nested if not self._are_one(agent, other)]

        def fits(given: Names) -> bool:
            """Not if it only has some tools that this agent shares with another, which it fits better."""
            return agent <= given or not any(agent & given < other & given for other in others)

        if not (own := [tools for tools in files if fits(names_of(tools))]):
            return None
        foreign = {name for other in others for name in other} - agent
        best = max(own, key=lambda tools: len(names_of(tools) & agent))
        return tuple(tool for tool in best if tool.name not in foreign)
