"""Answers "why did this run cost so much?" in a few sentences."""

from dataclasses import dataclass

from storage.model import Costs
from studio import figures
from studio.analysis.run import Run

_KINDS = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "conversation": "the conversation",
    "results": "tool results",
    "unlogged": "input that is not in the log, such as an unrecorded prompt and tools",
}


@dataclass(frozen=True)
class Spending:
    kinds: dict[str, int]  # input tokens over all decisions
    explanation: list[str]

    @property
    def input(self) -> int:
        return sum(self.kinds.values())


def spending(run: Run, costs: Costs) -> Spending:
    paid = [costs.decisions[run.positions[decision]] for decision in run.decisions]
    kinds = {kind: sum(getattr(cost, kind) for cost in paid) for kind in _KINDS}
    if not (total := sum(kinds.values())):
        return Spending(kinds, [])
    largest = max(kinds, key=kinds.__getitem__)
    sentences = [
        f"Each decision reads its whole context again: {figures.count(len(paid), 'decision')} read"
        f" ~{figures.tokens(total)} tokens in all.",
        f"The largest share, {kinds[largest] / total:.0%}, is {_KINDS[largest]}.",
    ]
    if costs.results and (top := max(costs.results, key=lambda result: result.carried_tokens)).rereads:
        sentences.append(
            f"The costliest result came from {top.tool or 'a tool'}: ~{top.tokens:,} tokens read"
            f" {figures.count(top.rereads, 'time')}, {top.carried_tokens / total:.0%} of the input."
        )
    if delegated := [d for d in run.decisions if run.transcript.threads[d.thread].kind == "subagent"]:
        share = sum(getattr(costs.decisions[run.positions[d]], kind) for d in delegated for kind in _KINDS) / total
        sentences.append(f"Sub-agents read {share:.0%} of it.")
    usages = [decision.usage for decision in run.decisions if decision.usage]
    if reported := sum(usage.input or 0 for usage in usages):
        cached, written = sum(usage.cache_read for usage in usages), sum(usage.output or 0 for usage in usages)
        sentences.append(
            f"The provider reported {figures.tokens(reported)} tokens in, {cached / reported:.0%} of them read from"
            f" its cache, and {figures.tokens(written)} out, over {figures.count(len(usages), 'decision')}."
        )
    if costs.total_usd is None:
        sentences.append("There is no price: name the model under Details, or give its price in Settings.")
    return Spending(kinds, sentences)
