"""Could this repeat have brought anything new?

A repeat could if, since the last time, something was changed, the user asked again, or a result moved on. A debugger
also sees how it ended: a wait that was rewarded was no loop.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

from importers.values import as_dict
from storage.model import Finding, Message
from studio.analysis.evidence.sameness import call_key, essentials, has_new_id, is_one_off, shape
from studio.analysis.evidence.steps import ERROR_CHARS, Step, from_person, trouble_in
from studio.analysis.evidence.vocabulary import is_idempotency_key, word_set, words
from studio.analysis.findings.registry import rule
from studio.analysis.findings.repeats.answers import FINISHED, UNFINISHED, answers_to, takes_the_next
from studio.analysis.findings.repeats.counts import numbers, was_counted
from studio.analysis.findings.repeats.variations import Loop, idle_variations
from studio.analysis.findings.scan import Scan, quoted

# How many equal calls make a loop.
_RESENT, _REREAD, _RETRIED, _POLLED, _POLLED_WITH_WAITS = 2, 3, 4, 4, 6
_LONGEST_CYCLE = 16
_SAID_CHARS = 2000

_REPORTS_A_CHANGE = re.compile(
    r"(?:\b(?:i|we|they|has|have|is)|'ve)(?: just| now| already| been)* "
    r"(?!\w*eed|want|decid|ask|tried|mention|confirm|expect|hop|provid)(?:\w{2,20}ed|paid|put|made|set|reset|given|gave)\b"
    r"|should (?:work|be \w+ now|go through)|\b(?:is|are|it's) (?:now|back|fixed)\b|\btry\b[^.]{0,15}\bnow\b|\bnow try"
)
_ASKS_AGAIN = re.compile(r"\bagain\b|\bretry|once more|one more")
_TO_THE_END = re.compile(r"\b(?:until|till|keep|all|every(?:thing)?|as many|at a time|steps|batch\w*)\b")
_CONFIRMS = re.compile(r'(?:confirm|creat|queu|book|plac|order|submitt|schedul|post|charg|open)ed|sent|ed": true')
_MAKES = word_set("create append insert")
_WAITS = word_set("sleep wait pause")
_TIME = word_set("s ms sec secs seconds milliseconds mins minutes hours duration delay")
_PROSE = re.compile(r"(?:[^\s/|=<>-][^\s/|=<>]* ){2}[^/|=<>]*")
_NOTES = word_set("thought thoughts thinking reasoning reflection note plan")


@dataclass(eq=False)
class _Chain:
    """Equal calls with one answer, and nothing between them that could have changed it."""

    steps: list[Step]
    answer: str
    follows_change: bool  # the same call had answered differently
    opened_at: "_Clock"
    waited: bool = False
    asked_again: bool = False
    receipts: bool = False  # each answer names a new record
    rewarded: bool = False  # the next equal call got a different answer


@dataclass
class _Clock:
    """Running counts of everything that can make a repeat worth its while."""

    turn: int
    changes: int = 0  # writes that did something new, and results that moved on
    news: int = 0  # calls of any kind that brought something new
    acts: int = 0
    reports: int = 0  # of a change, by the user
    retries: int = 0  # that the user asked for

    def reading_for(self, step: Step) -> tuple[int, ...]:
        """What must have stood still for this call to be a repeat."""
        if step.effect == "none":
            return self.turn, self.acts
        if step.effect != "read" and step.trouble not in (None, "timeout", "transient"):
            return self.changes, self.reports
        # A write such as "approve the current item" acts on whatever was last opened.
        return self.changes, self.turn, self.news if step.effect == "write" and not is_one_off(step) else 0

    def hear(self, messages: Sequence[Message], turn: int) -> None:
        said = [message.text[:_SAID_CHARS].lower() for message in messages if from_person(message)]
        self.reports += any(_REPORTS_A_CHANGE.search(text.replace("’", "'")) for text in said)
        self.retries += any(map(_ASKS_AGAIN.search, said))
        self.turn = turn


@rule(
    "loop",
    title="Loop",
    looks_for="A call, batch or cycle that repeats though nothing could have changed its answer; a failed write that "
    "is sent again; a side effect that happens twice.",
    why="Every round pays for the whole context again, and a repeated write can charge or message someone twice.",
    fix="Make the result say that it is final and what to do next. In the runtime, answer a repeated call with a "
    "reminder of its earlier result, and give writes an idempotency key.",
    needs_results=True,
)
def loop(scan: Scan) -> Iterator[Finding]:
    for thread in scan.threads.values():
        steps = [step for step in thread if step.result_message is not None]
        uses = Counter([step.name for step in steps])
        if all(uses[step.name] < (_REREAD if step.effect == "read" else _RESENT) for step in steps):
            continue
        keys = [call_key(step) if uses[step.name] > 1 else step.name for step in steps]
        loops = [found for chain in _chains(scan, steps, keys) if (found := _judged(scan, chain))]
        yield from _merged(scan, [*loops, *idle_variations(scan, steps)])


def _chains(scan: Scan, steps: list[Step], keys: list[str]) -> list[_Chain]:
    if len(set(keys)) == len(keys):
        return []
    answers = answers_to(scan, steps, keys)
    recurring = _recurring(steps, keys, answers)
    chains, latest, clock, advice = [], dict[str, _Chain](), _Clock(steps[0].turn), ""
    has_failed = False  # only then do the words of a new turn matter
    for position, (step, key, answer) in enumerate(zip(steps, keys, answers, strict=True)):
        if step.turn != clock.turn:
            clock.hear(scan.run.messages[clock.turn + 1 : step.turn + 1] if has_failed else (), step.turn)
        has_failed |= step.failed
        chain = latest.get(key)
        unchanged = chain and chain.opened_at.reading_for(step) == clock.reading_for(step)
        same = chain and (answer == chain.answer or _is_second_receipt(scan, step, chain.answer, answer))
        corrected = chain and step.failed and essentials(step) != essentials(chain.steps[-1])  # if only in spelling
        if chain and unchanged and same and not corrected and _remembers(step, chain.steps[-1]):
            chain.steps.append(step)
            chain.receipts |= answer != chain.answer
            chain.answer = answer
            chain.waited |= keys[position - 1] != key and _is_wait(steps[position - 1])
            chain.asked_again |= clock.retries > chain.opened_at.retries
        else:
            moved_on = bool(chain and not same)
            if chain and moved_on and chain.opened_at.changes == clock.changes:
                chain.rewarded = step.succeeded or chain.steps[0].succeeded
            if step.effect != "none" and position not in recurring and not _only_muses(step):
                if step.succeeded:
                    clock.changes += step.effect != "read" or moved_on or step.name.lower() in advice
                    clock.news += 1
                else:  # a script can do much before it fails
                    clock.changes += step.runs_code and step.effect == "write"
            latest[key] = _Chain([step], answer, moved_on, copy(clock))
            chains.append(latest[key])
        clock.acts += step.effect != "none"
        advice = step.text[:ERROR_CHARS].lower() if step.failed else ""
    return _without_pauses([chain for chain in chains if len(chain.steps) > 1])


def _without_pauses(chains: list[_Chain]) -> list[_Chain]:
    """What is done between the checks of a wait is part of that wait, whatever the tool is called."""
    kept, waiting_until = [], -1
    for chain in chains:
        first = chain.steps[0]
        if chain.receipts or is_one_off(first) or first.failed or chain.steps[-2].message > waiting_until:
            kept.append(chain)
            if chain.rewarded or (chain.waited and UNFINISHED.search(chain.answer[:ERROR_CHARS])):
                waiting_until = max(waiting_until, chain.steps[-1].message)
    return kept


def _only_muses(step: Step) -> bool:
    """A sentence goes in, and nothing to speak of comes out."""
    if len(fields := as_dict(step.arguments)) != 1 or len(step.text) > 40:
        return False
    [(name, text)] = fields.items()
    return isinstance(text, str) and (name in _NOTES or (step.effect == "unknown" and bool(_PROSE.fullmatch(text))))


def _is_wait(step: Step) -> bool:
    timed = any(type(v) in (int, float) and _TIME.intersection(words(k)) for k, v in as_dict(step.arguments).items())
    if step.effect == "none":
        return timed or step.runs_code or not _WAITS.isdisjoint(words(step.name))
    return timed and len(step.arguments) == 1 and step.effect != "read"


def _recurring(steps: list[Step], keys: list[str], answers: list[str]) -> set[int]:
    """Calls that come round again with the same answer. They undo each other or do nothing, so they are no change."""
    last: dict[tuple[int, str, str], int] = {}
    found = set()
    for position, mark in enumerate(zip([step.turn for step in steps], keys, answers, strict=True)):
        if mark in last and position - last[mark] <= _LONGEST_CYCLE:
            found |= {last[mark], position}
        last[mark] = position
    return found


def _remembers(step: Step, earlier: Step) -> bool:
    """Fetching again what was dropped from the context is no loop, and calls of one batch cannot learn from another."""
    same_batch = step.message == earlier.message or (step.action.decision or 0) is earlier.action.decision
    return step.succeeded if same_batch else step.saw_result_of(earlier)


def _is_second_receipt(scan: Scan, step: Step, earlier: str, answer: str) -> bool:
    if step.failed or step.effect not in ("write", "unknown") or step.runs_code or not essentials(step):
        return False
    if takes_the_next(step) or shape(earlier) != shape(answer):
        return False
    # A total that moves by the whole of what was asked for shows it done again.
    moves = {round(abs(new - old), 6) for old, new in zip(numbers(earlier), numbers(answer), strict=False)} - {0}
    sent, request = numbers(step.action.call.arguments), scan.request_before(step)
    if is_one_off(step) or (moves.intersection(sent, numbers(request)) and not _TO_THE_END.search(request)):
        return True
    if re.search(r"remain|\bleft\b|more\b|waiting|to go|%", answer[:ERROR_CHARS]):  # one batch of several
        return False
    # Adding water twice adds more; adding one text twice adds a copy.
    texts = [value for value in as_dict(step.arguments).values() if isinstance(value, str)]
    copies = any(len(text.split()) > 2 for text in texts) or (texts and _MAKES.intersection(words(step.name)))
    return bool(copies or ((step.effect == "write" or _CONFIRMS.search(answer)) and has_new_id(earlier, answer)))


def _judged(scan: Scan, chain: _Chain) -> Loop | None:
    first, times = chain.steps[0], len(chain.steps)
    name, answer = first.name, quoted(first.text)
    is_wait_or_drain = not chain.receipts or _TO_THE_END.search(scan.request_before(first))
    if chain.rewarded and is_wait_or_drain and (first.succeeded or chain.waited or times < _POLLED_WITH_WAITS):
        return None
    opening = chain.answer[:ERROR_CHARS]
    keyed = [[v for k, v in as_dict(s.arguments).items() if is_idempotency_key(k)] for s in chain.steps[:2]]
    if first.trouble in ("timeout", "transient") or (first.succeeded and trouble_in(opening) == "transient"):
        needed = _POLLED_WITH_WAITS if chain.waited and first.failed else _RETRIED
        message = f"{name} was tried {times} times and never got past {answer}."
    elif first.failed:
        needed = _RESENT if first.effect == "write" and not (chain.asked_again or first.runs_code) else _REREAD
        message = f"{name} was sent {times} times with the same arguments, and failed each time with {answer}."
    elif chain.receipts or (is_one_off(first) and not (keyed[0] and keyed[0] == keyed[1])):
        needed = _RESENT if first.effect == "write" or _CONFIRMS.search(opening) else _REREAD
        message = f"{name} succeeded {times} times with the same arguments, for one request."
    elif first.effect == "none":
        needed = 2 * _POLLED_WITH_WAITS if _is_wait(first) else _REREAD
        message = f"{name} was called {times} times in a row with the same arguments."
    elif not FINISHED.search(opening) and (UNFINISHED.search(opening) or (chain.waited and not chain.follows_change)):
        waits_itself = re.search(r"(?i)wait|sleep|timeout|block|yield", name + first.action.call.arguments[:500])
        needed = _POLLED_WITH_WAITS if chain.waited or waits_itself else _POLLED
        message = f"{name} was polled {times} times and never moved on from {answer}."
    else:
        needed = _REREAD
        same = "the same answer" + ", but for ids, counters or times" * any(s.text != first.text for s in chain.steps)
        message = f"{name} was called {times} times with the same arguments, and gave {same}."
    return None if times < needed or was_counted(scan, chain.steps) else Loop(chain.steps, message)


def _merged(scan: Scan, loops: list[Loop]) -> Iterator[Finding]:
    """Loops that overlap are one cycle or batch."""
    groups: list[list[Loop]] = []
    end = -1
    for found in sorted(loops, key=lambda found: found.steps[0].message):
        if found.steps[0].message > end:
            groups.append([])
        groups[-1].append(found)
        end = max(end, found.steps[-1].message)
    for group in groups:
        main = max(group, key=lambda found: (len(found.steps), found.steps[0].failed))
        steps = list({id(step): step for found in group for step in found.steps}.values())
        others = list(dict.fromkeys([step.name for step in steps if step.name != main.steps[0].name]))
        message = main.message
        if others:
            message += f" The cycle also has {', '.join(others[:4])}."
        elif len(steps) > len(main.steps):
            message += f" The loop has {len(steps):,} calls in all."
        repeats = Counter([step.action.decision for step in {step for found in group for step in found.steps[1:]}])
        idle = [d for d, count in repeats.items() if d and count == scan.calls_per_decision[d]]
        wasted = [(decision, scan.decision_costs[decision]) for decision in idle]
        yield replace(
            scan.finding(message, steps, tool=main.steps[0].name),
            repeats=len(main.steps),
            wasted_tokens=sum(
                (d.usage.input + (d.usage.output or 0)) if d.usage and d.usage.input else cost.estimate + cost.output
                for d, cost in wasted
            ),
            wasted_decisions=tuple(sorted(filter(None, [decision.number for decision in idle]))),
        )
