"""Calls that differ, but only in ways that have no bearing on the one answer that they all get."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from importers.values import as_dict, dig
from storage.model import Json, JsonObject
from studio.analysis.findings.scan import Scan
from studio.analysis.sameness import essentials, gist
from studio.analysis.steps import ERROR_CHARS, Step, trouble_in
from studio.analysis.vocabulary import word_set, words

_AFTER_A_REFUSAL, _OTHERWISE = 3, 4  # calls
_VOLATILE_CHARS = 24  # by how much two answers can differ in length and still say the same
_LISTED_CHARS = 5000

_KNOBS = word_set("limit max format page offset timeout verbose verbosity retry retries force sort encoding quality")
_SAYS_NO = re.compile(r"\b(?:not|no|cannot|never|only|locked|disabled|suspended|closed|blocked|requires?)\b|n't")
# Answers that are about the very thing that was tried, so that trying another is sound.
_ABOUT_THE_CHOICE = re.compile(r"availab|stock|taken|sold|\bfull\b|booked|invalid|unknown|unsupported|\bthat\b")


def idle_variations(scan: Scan, steps: list[Step]) -> Iterator[list[Step]]:
    for _, same_tool in groupby([step for step in steps if step.effect != "none"], lambda step: (step.name, step.turn)):
        calls = list(same_tool)
        if len(calls) < _AFTER_A_REFUSAL or sum(_may_agree(a.text, b.text) for a, b in pairwise(calls)) < 2:
            continue
        for _, same_answer in groupby(calls, gist):
            alike = list(same_answer)
            ended_well = alike[-1] is not calls[-1] and calls[-1].succeeded
            if len(alike) >= _AFTER_A_REFUSAL and not ended_well and _changes_were_idle(scan, alike):
                yield alike


def _may_agree(one: str, other: str) -> bool:
    """A quick test that spares most results the full comparison."""
    return one == other or (abs(len(one) - len(other)) < _VOLATILE_CHARS and len(one) < ERROR_CHARS)


def _changes_were_idle(scan: Scan, calls: list[Step]) -> bool:
    first, text = calls[0], calls[0].text[:ERROR_CHARS].lower()
    trouble = trouble_in(text) if first.failed or len(text) < 300 else None
    if len({step.message for step in calls}) < (_AFTER_A_REFUSAL if trouble == "refusal" else _OTHERWISE):
        return False
    arguments = [as_dict(essentials(step)) for step in calls]
    names = {name for given in arguments for name in given}
    varied = {name for name in names if any(given.get(name) != arguments[0].get(name) for given in arguments)}
    if len({str(given) for given in arguments}) < _AFTER_A_REFUSAL or _works_through_a_list(
        scan, first, arguments, varied
    ):
        return False
    if trouble == "refusal":
        return True
    declined = first.failed or bool(trouble == "other" and len(text.split()) > 5 and _SAYS_NO.search(text))
    if not declined and first.effect == "write":
        return False
    if all(_KNOBS.intersection(words(name)) and "id" not in words(name) for name in varied):
        return declined or first.effect == "read" or len(text) > 40
    if not declined:
        queries = [" ".join([str(given.get(name)) for name in sorted(varied)])[:300].lower() for given in arguments]
        return _reworded(queries, len(text) > 40 and trouble != "nothing found")
    kept = [str(arguments[0][name]).lower() for name in names - varied]
    if not kept or first.runs_code or any(name.lower() in text for name in varied if len(name) > 2):
        return False
    if any(len(value) > 2 and value in text for value in kept) and trouble != "nothing found":
        return True  # the answer is about what never changed
    options = all(_is_option(first, name, given.get(name)) for name in varied for given in arguments)
    return options and trouble != "nothing found" and not _ABOUT_THE_CHOICE.search(text)


def _works_through_a_list(scan: Scan, first: Step, arguments: list[JsonObject], varied: set[str]) -> bool:
    before = [result.text[:_LISTED_CHARS].lower() for result in scan.run.messages[first.message - 1].results]
    listed = " ".join([scan.request_before(first), *before])
    columns = [{str(given.get(name)).lower() for given in arguments} for name in varied]
    return any(len(values) > 2 and all(value in listed for value in values) for values in columns)


def _is_option(step: Step, name: str, value: Json) -> bool:
    """A setting, as opposed to an id, a date or a text."""
    if not isinstance(value, str):
        return "id" not in words(name) and not isinstance(value, dict | list)
    is_enum = step.tool and dig(step.tool.parameters, "properties", name, "enum")
    return bool(is_enum or re.fullmatch(r"[A-Za-z][a-z_-]{0,15}\d?", value))


def _reworded(queries: list[str], found_something: bool) -> bool:
    """The same question in other words. After an empty answer only the very same words count: narrowing is sound."""
    if any(" " not in query for query in queries) or len({tuple(re.findall(r"\d+", query)) for query in queries}) > 2:
        return False
    sets = [{word.removesuffix("s") for word in re.findall(r"\w+", query)} for query in queries]
    return all(len(a & b) >= (min(len(a), len(b)) / 2 if found_something else len(a | b)) for a, b in pairwise(sets))
