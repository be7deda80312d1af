"""A transcript laid out for reading, from which the HTML and the Markdown exports are both written."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from markupsafe import Markup

from importers.values import as_dict, parsed
from storage.model import Decision, Finding, Media, Message, Reasoning, ResultCost, Text, ToolCall, Unknown, to_json
from studio.analysis.evidence.effects import failed
from studio.analysis.run import Setup
from studio.library import Library, Opened
from studio.reading import order, shapes, summaries
from studio.reading.blocks import Folding
from studio.reading.nodes import Node, h, to_html, visible
from studio.reading.reader import Reader, View
from studio.text import figures

SYMBOLS = {"error": "✕", "warning": "▲", "note": "●"}
_COSTLIEST = 5
_LINE_CHARS = 200


@dataclass
class Block:
    kind: str  # text, reasoning, call, result, error, tool, or other
    text: str
    name: str = ""  # the tool's
    note: str = ""


@dataclass
class Entry:
    heading: str
    blocks: list[Block]
    thread: int = 0
    facts: list[str] = field(default_factory=list)


class Page:
    def __init__(self, library: Library, opened: Opened) -> None:
        self.row, self.run, self.costs = opened.row, opened.run, opened.analysis.costs
        self.findings = library.findings(opened)
        self.unchecked = opened.analysis.unchecked
        self.threads = self.run.transcript.threads
        calls = self.run.transcript.decisions
        self.notes = list(dict.fromkeys([*self.run.transcript.notes, *(g for d in calls for g in self.run.gaps(d))]))
        carried = sorted(self.costs.results, key=lambda result: -result.carried_tokens)
        self.costliest = [result for result in carried[:_COSTLIEST] if result.carried_tokens]
        self._fidelities = dict.fromkeys(map(self.run.fidelity, calls))
        self.facts = [
            *filter(None, [self.row.model]),
            figures.count(self.row.decisions, "decision"),
            f"{figures.input_tokens(self.row)} tokens in",
            figures.cost(self.row),
            " and ".join(self._fidelities) or "no model calls",
        ]
        self._calls = {(a.message, a.part): a.action.call for a in self.run.answers if a.action}
        self._results = {(c.message_index, c.part): c for c in self.costs.results}
        self._findings_at: dict[int | None, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            for number in finding.decisions:
                self._findings_at[number].append(finding)

    def gist(self, result: ResultCost, mask: Callable[[str], str]) -> str:
        """Of the call that got this result."""
        call = self._calls.get((result.message_index, result.part))
        return visible(shapes.gist(shapes.shape_of(call.name, mask(call.arguments)))) if call else ""

    def html(self, mask: Callable[[str], str], folding: Folding) -> tuple[Markup, Markup]:
        """The files that were changed, and the run, as the reading view draws them."""
        reader, view = Reader(self.run, self.costs, mask), View(folding)
        around, facts = order.sub_agents_around(self.run), summaries.sub_agent_facts(self.run, self.costs)
        page, within = h("div"), list[tuple[int, Node]]()
        for slot in order.slots(self.run):
            within = [(thread, node) for thread, node in within if thread in around[slot.thread]]
            for thread in around[slot.thread][len(within) :]:
                name = h("span.clip", mask(self.threads[thread].name))
                heading = h("summary.sub-agent", h("b", "Sub-agent"), name, h("span.aside", facts[thread]))
                (within[-1][1] if within else page).append(h("details", heading, inside := h("div.delegated")))
                within.append((thread, inside))
            if entry := reader.entry(slot, view):
                decision = self.run.decision_at.get(slot.number) if slot.kind == "message" else None
                if decision and decision.reply[0] == slot.number and (found := self._findings_at[decision.number]):
                    badges = [h(f"span.badge.{one.severity}", f"{SYMBOLS[one.severity]} {one.rule} ") for one in found]
                    entry[-1].insert(1, h("div.facts", {"id": decision.step}, *badges))
                (within[-1][1] if within else page).append(entry)
        changed, prefix = summaries.files_changed(self.run, reader.shape), f"{self.row.id}-"
        return Markup(to_html(changed, prefix) if changed else ""), Markup(to_html(page, prefix))

    def entries(self) -> Iterator[Entry]:
        """For Markdown."""
        run, transcript = self.run, self.run.transcript
        for slot in order.slots(run):
            if slot.kind == "event":
                event = transcript.events[slot.number]
                dropped = sum(stop - start for start, stop in event.dropped)
                facts = [f"{figures.count(dropped, 'message')} left the context"] * bool(dropped)
                yield Entry(event.kind, [Block("text", event.text)], event.thread, facts)
            elif slot.kind == "silent":
                yield self._decision(transcript.decisions[slot.number])
            elif slot.kind != "message":
                yield _setup(slot, run.setup(transcript.decisions[slot.number]))
            elif not (decision := run.decision_at.get(slot.number)):
                message = run.messages[slot.number]
                heading = "tool result" if message.role == "tool" else message.role
                blocks = self._blocks(slot.number, message)
                yield Entry(heading, blocks, message.thread, [message.origin] * bool(message.origin))
            elif decision.reply[0] == slot.number:
                yield self._decision(decision)

    def _decision(self, decision: Decision) -> Entry:
        run, cost = self.run, self.costs.decisions[self.run.positions[decision]]
        reported = decision.usage.input if decision.usage else None
        facts = [f"~{cost.estimate:,} in" if reported is None else f"{reported:,} in"]
        if decision.error is None:
            facts.append(figures.dollars(cost.cost_usd, estimated=cost.is_estimate))
        if len(self._fidelities) > 1:
            facts.append(run.fidelity(decision))
        if (model := run.model(decision)) and model != self.row.model:
            facts.append(model)
        if decision.error is not None:
            return Entry("call without a reply", [Block("error", decision.error)], decision.thread, facts)
        blocks = [block for index in range(*decision.reply) for block in self._blocks(index, run.messages[index])]
        return Entry(f"decision {decision.number}", blocks, decision.thread, facts)

    def _blocks(self, index: int, message: Message) -> list[Block]:
        blocks = []
        for position, part in enumerate(message.parts):
            if isinstance(part, Text):
                blocks.append(Block("text", part.text))
            elif isinstance(part, Reasoning):
                blocks.append(Block("reasoning", part.text, note="may be a summary" * part.sealed))
            elif isinstance(part, ToolCall):
                blocks.append(
                    Block(
                        "call",
                        _arguments(part.arguments),
                        part.name,
                        note=part.written and f"written as {part.written}",
                    )
                )
            elif isinstance(part, Media | Unknown):
                blocks.append(_attachment(part))
            else:
                cost, note = self._results.get((index, position)), ""
                if cost:
                    note = f"~{figures.count(cost.tokens, 'token')} × {figures.count(cost.rereads, 'reread')}"
                    note += f" = {figures.dollars(cost.cost_usd, estimated=True)}" if cost.cost_usd else ""
                kind, name = "error" if failed(part) else "result", cost.tool if cost else part.name
                blocks.append(Block(kind, part.text, name, note))
                blocks += map(_attachment, part.attachments)
        return blocks


def _setup(slot: order.Slot, setup: Setup) -> Entry:
    supplied = ["supplied by a user, not from the log"]
    if slot.kind == "system":
        blocks = [Block("text", setup.system or "(removed)")]
        return Entry("system prompt", blocks, slot.thread, supplied * setup.system_supplied)
    blocks = [Block("tool", f"{t.description}\n{to_json(t.parameters)}".strip(), t.name) for t in setup.tools]
    return Entry(figures.count(len(blocks), "tool"), blocks, slot.thread, supplied * setup.tools_supplied)


def _arguments(written: str) -> str:
    """As written if short. Otherwise one to a line, and a patch with its own line ends."""
    fields = as_dict(parsed(written))
    if not fields or (len(written) <= _LINE_CHARS and "\\n" not in written):
        return written
    shown = (value if isinstance(value, str) and "\n" in value else to_json(value) for value in fields.values())
    return "\n".join(f"{name}: {value}" for name, value in zip(fields, shown, strict=True))


def _attachment(part: Media | Unknown) -> Block:
    if isinstance(part, Unknown):
        return Block("other", to_json(part.raw), part.kind)
    return Block("other", part.url or "(not shown)", part.mime)
