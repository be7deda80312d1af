"""Whether so many equal calls were asked for."""

import re
from collections.abc import Iterator
from itertools import combinations, islice
from math import isclose

from studio.analysis.evidence.quantities import list_lengths, numbers_in
from studio.analysis.evidence.sameness import TOKEN, is_one_off
from studio.analysis.evidence.steps import Step, from_person
from studio.analysis.evidence.vocabulary import words
from studio.analysis.findings.scan import Scan

_READ_CHARS, _NUMBERS_READ = 5000, 100
_ASSENT_CHARS = 40  # a message this short agrees to a request, and does not make one

_NOT_A_COUNT = re.compile(r"\b(?:at|by|before|after|room|no\.?|number) $")
_DESCRIBES = re.compile(r"\b(?:the|these|those|top|first|last|my|our|an?) $")
_TIMES = re.compile(r" (?:more )?times\b|x\b")


def was_counted(scan: Scan, steps: list[Step]) -> bool:
    """Whether the request names this number of calls or a total that they make up, or the reply hands over each."""
    step, times = steps[0], len(steps)
    if _each_is_handed_over(scan, steps):
        return True
    messages, request = scan.run.messages, scan.request_before(step)
    passed_on = {value for value, _, _ in numbers_in(step.action.call.arguments[:_READ_CHARS].lower())}
    described = numbers_in(step.tool.description[:_READ_CHARS].lower()) if step.tool else ()
    sizes = {1, *passed_on, *(value for value, _, _ in described)} - {0}
    texts = [request]
    if len(request) < _ASSENT_CHARS:
        texts += [m.text[:_READ_CHARS].lower() for m in messages[max(0, step.turn - 2) : step.turn] if from_person(m)]
    if step.effect != "read" and step.message > 0:  # the count may be what was just looked up
        texts += [result.text.lower() for result in messages[step.message - 1].results if len(result.text) < 200]
    totals = [total for text in texts for total in _totals(text, step, passed_on)]
    if step.effect != "read" and not is_one_off(step) and len(totals) < 4:  # equal steps from one level to another
        totals += [abs(a - b) for a, b in combinations(totals, 2)]
    if step.effect == "write" and re.search(r"\beach\b|\bapiece\b", request):
        totals += list_lengths(request)
    if step.action.decision:  # a standing order, in a sentence about this tool
        opening = messages[0].text if messages[0].role == "system" else ""
        prompt = (scan.run.setup(step.action.decision).system or opening)[:_READ_CHARS].lower()
        orders = [line for line in prompt.split(".") if any(word in line for word in words(step.name)[:1])]
        totals += [value for line in orders for value, _, end in numbers_in(line) if _TIMES.match(line, end)]
    return any(isclose(total, times * size) for total in totals for size in sizes)


def _each_is_handed_over(scan: Scan, steps: list[Step]) -> bool:
    """The model that repeats itself by mistake reports one result. This needs no count, so no language."""
    after = (steps[-1].result_message or 0) + 1
    reply = "".join([message.text for message in scan.run.messages[after : after + 1] if message.role == "assistant"])
    told = _tokens(reply)
    answers = [_tokens(step.text) for step in steps]
    shared = set.intersection(*answers)
    return all(told & (answer - shared) for answer in answers)


def _tokens(text: str) -> set[str]:
    return {token.rstrip(".") for token in TOKEN.findall(text[:_READ_CHARS])}


def _totals(text: str, step: Step, passed_on: set[float]) -> Iterator[float]:
    for value, start, end in islice(numbers_in(text), _NUMBERS_READ):
        before, after = text[max(0, start - 8) : start], text[end : end + 12]
        # A number that the call passes on, or that picks out what is looked up, says what and not how often.
        says_what = value in passed_on or (step.effect != "write" and _DESCRIBES.search(before))
        is_label = _NOT_A_COUNT.search(before) or re.match(r" ?(?:[ap]\.?m\b|o'clock)", after)
        if _TIMES.match(after) or not (says_what or is_label):
            yield value
            if after.startswith(" more"):
                yield value + 1
