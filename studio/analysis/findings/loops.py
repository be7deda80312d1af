"""Could this repeat have brought anything new?

A repeat could if, since the last time, something was changed, the user asked again, or a result moved on. A debugger
also sees how it ended: a wait that was rewarded was no loop.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from importers.values import as_dict, dig
from storage.model import Finding, Json
from studio.analysis.findings.scan import Scan, quoted
from studio.analysis.quantities import numbers_in
from studio.analysis.sameness import IDEMPOTENCY_KEY, call_key, essentials, gist, has_new_id, shape
from studio.analysis.steps import ERROR_CHARS, Step, trouble_in
from studio.analysis.vocabulary import word_set, words

# How many equal calls make a loop.
_RESENT, _REREAD, _RETRIED, _VARIED, _POLLED, _POLLED_WITH_WAITS = 2, 3, 4, 4, 5, 6
_LONGEST_CYCLE = 16
_SAID_CHARS = 2000

_UNFINISHED = re.compile(
    r"running|pending|queued|in.progress|processing|waiting|working|building|starting|\bstill\b|\byet\b|not.ready"
    r"|(?:state|status|phase)\W{1,4}[a-z]{2,20}ing\b|(?:check|poll|try).{0,8}(?:again|back)|no new output"
)
_FINISHED = re.compile(
    r"\b(?:done|finished|complete|completed|succeeded|failed|aborted|cancell?ed|delivered)\b(?!\W{1,4}(?:false|null|\d))"
)
_REPORTS_A_CHANGE = re.compile(
    r"(?:\b(?:i|we|they)|'ve|\bhas|\bhave)(?: just| now| already| been)* "
    r"(?!need|want|decid|ask|tried|mention|confirm|expect|hop|provid)(?:\w{2,20}ed|paid|put|made|set|reset|given|gave)\b"
    r"|should (?:work|be \w+ now|go through)|\b(?:is|are|it's) (?:now|back|fixed)\b|\btry\b[^.]{0,15}\bnow\b|\bnow try"
)
_ASKS_AGAIN = re.compile(r"\bagain\b|\bretry|once more|one more")
_CONFIRMS = re.compile(r"confirmed|created|sent|queued|booked|placed|ordered|submitted|scheduled|posted|charged|opened")
_NOT_A_COUNT = re.compile(r"\b(?:at|by|before|after|room|no\.?|number) $")
_TAKES_THE_NEXT = word_set("next pop take claim dequeue receive draw roll random sample generate more")
_ONE_OFF = word_set("send pay charge refund transfer withdraw book order purchase buy email notify post publish")
_KNOBS = word_set(
    "limit max format page offset size timeout verbose verbosity retry retries force sort order encoding quality"
)


@dataclass(eq=False)
class _Chain:
    """Equal calls with one answer, and nothing between them that could have changed it."""

    steps: list[Step]
    answer: str
    follows_change: bool  # the same call had answered differently
    pauses: int
    waited: bool = False
    asked_again: bool = False
    receipts: bool = False  # each answer names a new record
    rewarded: bool = False  # the next equal call got a different answer
    marks: tuple[int, ...] = field(default=())


@dataclass
class _Loop:
    steps: list[Step]
    repeats: list[Step]  # the calls that were wasted
    message: str


def loop(scan: Scan) -> Iterator[Finding]:
    scan.needs_results()
    for thread in scan.threads.values():
        steps = [step for step in thread if step.result_message is not None]
        uses = Counter([step.name for step in steps])
        if len(uses) == len(steps):
            continue
        keys = [call_key(step) if uses[step.name] > 1 else step.name for step in steps]
        loops = [found for chain in _chains(scan, steps, keys) if (found := _judged(scan, chain, steps))]
        if max(uses.values()) >= _REREAD:
            loops += _varied(scan, steps)
        yield from _merged(scan, loops)


def _chains(scan: Scan, steps: list[Step], keys: list[str]) -> list[_Chain]:
    copies = Counter(keys)
    if len(copies) == len(keys):
        return []
    answers = [gist(step) if copies[key] > 1 else "" for step, key in zip(steps, keys, strict=True)]
    recurring = _recurring(steps, keys, answers)
    chains, latest = [], dict[str, _Chain]()
    changes = news = pauses = reports = retries = 0
    turn = steps[0].turn
    for position, (step, key, answer) in enumerate(zip(steps, keys, answers, strict=True)):
        if step.turn != turn:
            said = [
                m.text[:_SAID_CHARS].lower() for m in scan.run.messages[turn + 1 : step.turn + 1] if m.role == "user"
            ]
            reports += any(map(_REPORTS_A_CHANGE.search, said))
            retries += any(map(_ASKS_AGAIN.search, said))
            turn = step.turn
        # What must stand still for this call to be a repeat.
        if step.effect == "none":
            marks = (turn, position - pauses)
        elif step.failed and step.effect != "read" and step.trouble not in ("timeout", "transient"):
            marks = (changes, reports)
        else:
            marks = (changes, turn, news if step.effect == "write" and not _is_one_off(step) else 0)
        chain = latest.get(key)
        unchanged = bool(chain and chain.marks[:-1] == marks and _remembers(step, chain.steps[-1]))
        if chain and unchanged and (answer == chain.answer or _is_second_receipt(step, chain.answer, answer)):
            chain.steps.append(step)
            chain.receipts |= answer != chain.answer
            chain.waited |= pauses > chain.pauses
            chain.asked_again |= retries > chain.marks[-1]
        else:
            moved_on = bool(chain and answer != chain.answer)
            if chain and moved_on and chain.marks[0] == marks[0]:
                chain.rewarded = step.succeeded
            if step.succeeded and step.effect != "none" and position not in recurring:
                changed = step.effect != "read" or moved_on
                changes, news = changes + changed, news + 1
                marks = (changes, turn, news if step.effect == "write" and not _is_one_off(step) else 0)
            elif step.failed and step.runs_code and step.effect == "write" and position not in recurring:
                changes += 1  # a script can do much before it fails
                marks = (changes, *marks[1:])
            latest[key] = _Chain([step], answer, moved_on, pauses, marks=(*marks, retries))
            chains.append(latest[key])
        pauses += step.effect == "none"
    return [chain for chain in chains if len(chain.steps) > 1]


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


def _is_one_off(step: Step) -> bool:
    return step.effect == "write" and not _ONE_OFF.isdisjoint(words(step.name))


def _is_second_receipt(step: Step, earlier: str, answer: str) -> bool:
    if step.failed or step.effect not in ("write", "unknown") or step.runs_code or not essentials(step):
        return False
    if not _TAKES_THE_NEXT.isdisjoint(words(step.name)) or shape(earlier) != shape(answer):
        return False
    return _is_one_off(step) or (
        has_new_id(earlier, answer) and (step.effect == "write" or bool(_CONFIRMS.search(answer)))
    )


def _judged(scan: Scan, chain: _Chain, steps: list[Step]) -> _Loop | None:
    first, times = chain.steps[0], len(chain.steps)
    name, answer = first.name, quoted(first.text)
    if chain.rewarded and not chain.receipts and (first.succeeded or chain.waited or times < _POLLED_WITH_WAITS):
        return None
    opening = chain.answer[:ERROR_CHARS]
    keyed = [[v for k, v in as_dict(s.arguments).items() if IDEMPOTENCY_KEY.search(k)] for s in chain.steps[:2]]
    if first.trouble in ("timeout", "transient") or (first.succeeded and trouble_in(opening) == "transient"):
        needed = _POLLED_WITH_WAITS if chain.waited and first.failed else _RETRIED
        message = f"{name} was tried {times} times and never got past {answer}."
    elif first.failed:
        needed = _RESENT if first.effect == "write" and not (chain.asked_again or first.runs_code) else _REREAD
        message = f"{name} was sent {times} times with the same arguments, and failed each time with {answer}."
    elif chain.receipts or (_is_one_off(first) and not (keyed[0] and keyed[0] == keyed[1])):
        needed, message = _RESENT, f"{name} succeeded {times} times with the same arguments, for one request."
    elif first.effect == "none":
        needed = _REREAD if "think" in name.lower() else 2 * _POLLED
        message = f"{name} was called {times} times in a row with the same arguments."
    elif not _FINISHED.search(opening) and (_UNFINISHED.search(opening) or (chain.waited and not chain.follows_change)):
        needed = _POLLED_WITH_WAITS if chain.waited else _POLLED
        message = f"{name} was polled {times} times and never moved on from {answer}."
    else:
        needed = _REREAD
        message = (
            f"{name} was called {times} times with the same arguments and the same answer, with no change between."
        )
    if times < needed or (first.succeeded and _was_counted(scan, first, times)):
        return None
    return _Loop(chain.steps, chain.steps[1:], message)


def _was_counted(scan: Scan, step: Step, times: int) -> bool:
    """Whether the request names this number of times, or a total that so many calls make up."""
    messages = scan.run.messages
    request = messages[step.turn].text[:_SAID_CHARS].lower() if step.turn >= 0 else ""
    own = [value for value in as_dict(step.arguments).values() if type(value) in (int, float)]
    described = numbers_in(step.tool.description[:_SAID_CHARS].lower()) if step.tool else ()
    sizes = {1, *own, *(value for value, _, _ in described)}
    texts = [request]
    if step.effect == "write" and step.message > 0:  # the count may be what was just looked up
        texts += [result.text.lower() for result in messages[step.message - 1].results if len(result.text) < 200]
    return any(
        value == times * size
        for text in texts
        for value, start, end in numbers_in(text)
        if value not in own
        and not _NOT_A_COUNT.search(text[max(0, start - 8) : start])
        and not re.match(r" ?(?:[ap]\.?m\b|o'clock)", text[end : end + 9])
        for size in sizes
    )


def _varied(scan: Scan, steps: list[Step]) -> Iterator[_Loop]:
    """One answer to call after call, whose differences had no bearing on it."""
    acting = [step for step in steps if step.effect != "none"]
    for _, same_tool in groupby(acting, lambda step: (step.name, step.turn)):
        calls = list(same_tool)
        if len({step.message for step in calls}) < _REREAD or len({step.text[:12] for step in calls}) > len(calls) - 2:
            continue
        for _, same_answer in groupby(calls, gist):
            alike = list(same_answer)
            ended_well = alike[-1] is not calls[-1] and calls[-1].succeeded
            if not ended_well and _changes_were_idle(scan, alike):
                answer = quoted(alike[0].text)
                message = (
                    f"{alike[0].name} was called {len(alike)} times with changes that made no difference to {answer}."
                )
                yield _Loop(alike, alike[1:], message)


def _changes_were_idle(scan: Scan, calls: list[Step]) -> bool:
    first, text = calls[0], calls[0].text[:ERROR_CHARS].lower()
    refused = trouble_in(text) == "refusal" and (first.failed or len(text) < 300)
    if len({step.message for step in calls}) < (_REREAD if refused else _VARIED):
        return False
    arguments = [as_dict(essentials(step)) for step in calls]
    names = {name for given in arguments for name in given}
    varied = {name for name in names if any(given.get(name) != arguments[0].get(name) for given in arguments)}
    if not varied or (first.succeeded and first.effect != "read" and not refused and len(text.split()) < 6):
        return False
    if first.succeeded and first.effect == "write" and not refused:
        return False
    if all(_KNOBS.intersection(words(name)) and name != "order" and "id" not in words(name) for name in varied):
        return True
    request = scan.run.messages[first.turn].text[:_SAID_CHARS] if first.turn >= 0 else ""
    before = " ".join(r.text[:_SAID_CHARS] for r in scan.run.messages[first.message - 1].results)
    listed = f"{request} {before}".lower()
    if any(
        len(values := {str(given.get(name)).lower() for given in arguments}) > 2 and all(v in listed for v in values)
        for name in varied
    ):
        return False  # working through a list
    if refused:
        return True
    if first.failed:
        kept = [str(arguments[0][name]).lower() for name in names - varied]
        blames_the_rest = any(len(value) > 2 and value in text for value in kept) and not any(
            n.lower() in text for n in varied
        )
        return all(_is_switch(first, name, arguments[0].get(name)) for name in varied) or (
            blames_the_rest and not first.runs_code and first.trouble != "nothing found"
        )
    return _reworded(
        [" ".join(str(given.get(name)) for name in sorted(varied)) for given in arguments],
        len(text) > 40 and trouble_in(text) != "nothing found",
    )


def _is_switch(step: Step, name: str, value: Json) -> bool:
    is_enum = step.tool and dig(step.tool.parameters, "properties", name, "enum")
    return isinstance(value, bool) or bool(is_enum or _KNOBS.intersection(words(name)))


def _reworded(queries: list[str], found_something: bool) -> bool:
    """The same question in other words. After an empty answer only the very same words count: narrowing is sound."""
    sets = [{word.removesuffix("s") for word in re.findall(r"\w+", query[:300].lower())} for query in queries]
    if (
        any(" " not in query for query in queries)
        or len({tuple(re.findall(r"\d+", query[:300])) for query in queries}) > 2
    ):
        return False
    return all(len(a & b) >= (0.5 * min(len(a), len(b)) if found_something else len(a | b)) for a, b in pairwise(sets))


def _merged(scan: Scan, loops: list[_Loop]) -> Iterator[Finding]:
    """Loops that overlap are one cycle or batch."""
    groups: list[list[_Loop]] = []
    end = -1
    for found in sorted(loops, key=lambda found: found.steps[0].message):
        if found.steps[0].message > end:
            groups.append([])
        groups[-1].append(found)
        end = max(end, found.steps[-1].message)
    if not groups:
        return
    priced = dict(zip(scan.run.transcript.decisions, scan.costs.decisions, strict=True)) if groups else {}
    calls = Counter([step.action.decision for step in scan.steps])
    for group in groups:
        main = max(group, key=lambda found: (len(found.steps), found.steps[0].failed))
        steps = list({id(step): step for found in group for step in found.steps}.values())
        others = list(dict.fromkeys([step.name for step in steps if step.name != main.steps[0].name]))
        message = main.message
        if others:
            message += f" It went round with {', '.join(others[:4])}."
        elif len(steps) > len(main.steps):
            message += f" {len(steps):,} calls went round in all."
        repeats = Counter([step.action.decision for step in {step for found in group for step in found.repeats}])
        wasted = [(d, priced[d]) for d, count in repeats.items() if d and count == calls[d]]
        prices = [cost.cost_usd for _, cost in wasted]
        yield replace(
            scan.finding(message, steps, tool=main.steps[0].name),
            repeats=len(main.steps),
            wasted_tokens=sum(
                (d.usage.input + (d.usage.output or 0)) if d.usage and d.usage.input else cost.estimate + cost.output
                for d, cost in wasted
            ),
            wasted_usd=None if None in prices or not prices else sum(filter(None, prices), 0.0),
        )
