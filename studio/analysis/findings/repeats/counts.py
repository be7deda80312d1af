"""Whether so many equal calls were meant.

They were if someone names their number: the user, a standing order, a lookup, or the model, which reports one result
when it repeats itself by mistake.
"""

import re
from collections.abc import Iterator
from itertools import combinations, islice
from math import isclose

from importers.values import parsed
from studio.analysis.evidence.quantities import list_lengths, numbers_in
from studio.analysis.evidence.sameness import TOKEN, is_one_off
from studio.analysis.evidence.steps import Step, from_person
from studio.analysis.evidence.vocabulary import words
from studio.analysis.findings.scan import Scan

_READ_CHARS, _SHORT_CHARS, _NEARBY = 5000, 200, 40
_UNITS = (1, 60, 1000)  # a total in minutes or litres, and steps in seconds or millilitres

_HOW_OFTEN = re.compile(r"[\w -]+ times\b|\d+ ?x\b|twice|thrice|\w+plicate")
_LABEL_BEFORE = re.compile(r"\b(?:at|before|after|room|no\.?|number) $")
_LABEL_ITSELF = re.compile(r"third|quarter|\d+(?:st|nd|rd|th)\b|\w+ ?(?:[ap]\.?m\b|o'clock)")
_LOOKUPS = re.compile(r"(?<!the )(?<!top )(?<!last )(?<!first )\b[\w-]+ (?:\w+ )?\w+s\b")  # "three readings"
_REGRETS = re.compile(r"sorry|apolog|mistake|accident|duplicat|\b(?:check|tri|look|ask|search)ed\b")
_QUESTION = re.compile(r"(?:wh[aeio]\w+|who|how|is|are|does|any)\b")


def was_counted(scan: Scan, steps: list[Step]) -> bool:
    step, times, messages = steps[0], len(steps), scan.run.messages
    request = scan.request_before(step)
    if step.failed:
        return times in _how_often(request)
    after = (steps[-1].result_message or 0) + 1
    reply = "".join([message.text[:_READ_CHARS] for message in messages[after : after + 1] if message.role != "user"])
    description, orders = step.tool.description[:_READ_CHARS] if step.tool else "", _standing_orders(scan, step)
    if times in _how_often(f"{request}. {orders}. {description}") or _each_is_handed_over(steps, reply):
        return True
    acts = step.effect == "write" or (step.effect != "read" and not _QUESTION.match(request))
    totals = _requested(scan, step, acts) + (_looked_up(scan, step) if acts else [])
    nearby = [call for message in messages[step.message : min(after, step.message + _NEARBY)] for call in message.calls]
    variety = len({call.arguments for call in nearby if call.name == step.name})
    if acts:  # two for each of three people, or from one level to another
        for a, b in combinations(totals[:3], 2):
            totals += [a + b, a * b] if is_one_off(step) else [a + b, a * b, abs(a - b)]
    if acts and not _REGRETS.search(reply.lower()):
        totals += set(_counts(f"{messages[step.message].text}. {reply}", step)) - set(numbers(step.text))
    if times in totals:  # "three reports" asks for three different calls, not for each three times
        return step.effect == "write" or times != variety
    sizes = numbers(f"{step.action.call.arguments} {description} {step.text[:_SHORT_CHARS]} {orders}")
    return any(isclose(total * unit, times * size) for total in totals for size in sizes if size for unit in _UNITS)


def _each_is_handed_over(steps: list[Step], reply: str) -> bool:
    """This needs no count, so no language."""
    texts = [reply, *(step.text[:_READ_CHARS] for step in steps)]
    told, *answers = [{token.rstrip(".") for token in TOKEN.findall(text)} for text in texts]
    shared = set.intersection(*answers)
    return all(told & (answer - shared) for answer in answers)


def _standing_orders(scan: Scan, step: Step) -> str:
    """The sentences of the system prompt that share a word with the tool's name or the request."""
    opening = scan.run.messages[0]
    system = scan.run.setup(step.action.decision).system if step.action.decision else None
    prompt = (system or (opening.text if opening.role == "system" else ""))[:_READ_CHARS].lower()
    topics = [word for word in words(step.name) + words(scan.request_before(step)) if len(word) > 3]
    return ". ".join([sentence for sentence in prompt.split(". ") if any(word in sentence for word in topics)])


def _looked_up(scan: Scan, step: Step) -> list[float]:
    """The counts in the result of another tool, just before."""
    answered = scan.run.messages[max(0, step.message - 2) : step.message]
    if any(call.name == step.name for message in answered for call in message.calls):
        return []
    found = "".join([result.text[:_READ_CHARS] for message in answered[-1:] for result in message.results])
    if isinstance(items := parsed(found), list) and re.search(r"\b(?:each|every|all\b)", scan.request_before(step)):
        return [len(items)]
    return list(_counts(found, step)) if len(found) < _SHORT_CHARS else _how_often(found)


def _requested(scan: Scan, step: Step, acts: bool) -> list[float]:
    """The counts in the request. One that has none, as "yes" or "same again", takes those of the exchange before."""
    request = scan.request_before(step)
    counts = list(_counts(request, step, acts))
    if acts and re.search(r"\b(?:each|apiece|for)\b", request):
        counts += list_lengths(request)
    if counts or step.turn < 1:
        return counts
    before = scan.run.messages[max(0, step.turn - _NEARBY) : step.turn]
    asked = [message.text for message in before if from_person(message)][-1:]
    offered = [before[-1].text] if before[-1].role == "assistant" else []
    return list({count for text in asked + offered for count in _counts(text, step, acts)})


def numbers(text: str) -> list[float]:
    return [value for value, _, _ in islice(numbers_in(text[:_READ_CHARS].lower()), 100)]


def _how_often(text: str) -> list[float]:
    """Numbers that can only be counts of repeats: "three times", "in triplicate"."""
    text = re.sub(r"\bx(\d+)\b", r"\1x", text.lower())
    return [value for value, start, end in numbers_in(text) if _HOW_OFTEN.match(text, start, end + 12)]


def _counts(text: str, step: Step, acts: bool = True) -> Iterator[float]:
    """Numbers that may say how many. One that the call passes on, a time of day or a room says which instead."""
    text, passed_on = text[:_READ_CHARS].lower(), numbers(step.action.call.arguments)
    for value, start, end in islice(numbers_in(text), 100):
        if _HOW_OFTEN.match(text, start, end + 12):
            yield value
        elif value in passed_on:
            passed_on.remove(value)
        elif _LABEL_BEFORE.search(text[max(0, start - 8) : start]) or _LABEL_ITSELF.match(text, start):
            continue
        elif acts or _LOOKUPS.match(text, start):
            yield value
        if text.startswith(" more", end):
            yield value + 1
