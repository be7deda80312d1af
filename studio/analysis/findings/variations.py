"""Calls that differ, but only in ways that have no bearing on the one answer that they all get."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from importers.values import as_dict
from studio.analysis.evidence.facts import role_of
from studio.analysis.evidence.sameness import essentials, gist, without_echoes
from studio.analysis.evidence.sources import squashed
from studio.analysis.evidence.steps import ERROR_CHARS, Step, trouble_in
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.findings.scan import Scan

_AFTER_A_REFUSAL, _OTHERWISE = 3, 4  # calls
_VOLATILE_CHARS = 24  # by how much two answers can differ in length and still say the same

_KNOBS = word_set("limit max format page offset timeout verbose verbosity retry retries force sort encoding quality")
_SAYS_NO = re.compile(
    r"\b(?:not|no|cannot|never|only|locked|disabled|suspended|closed|blocked|frozen|requires?|must|un\w+ble)\b|n't"
    r'|": ?false'
)
# Answers that are about the very thing that was tried, so that trying another is sound.
_ABOUT_THE_CHOICE = re.compile(r"availab|stock|taken|sold|\bfull\b|booked|invalid|unknown|unsupported|\bthat\b")


def idle_variations(scan: Scan, steps: list[Step]) -> Iterator[list[Step]]:
    for _, same_tool in groupby([step for step in steps if step.effect != "none"], lambda step: (step.name, step.turn)):
        calls = list(same_tool)
        if len(calls) < _AFTER_A_REFUSAL or sum(_may_agree(a.text, b.text) for a, b in pairwise(calls)) < 2:
            continue
        for _, same_answer in groupby(calls, _answer):
            alike = list(same_answer)
            ended_well = alike[-1] is not calls[-1] and calls[-1].succeeded
            if len(alike) >= _AFTER_A_REFUSAL and not ended_well and _changes_were_idle(scan, alike):
                yield alike


def _answer(step: Step) -> str:
    """A refusal is the same one whichever request it quotes."""
    return without_echoes(step) if step.trouble == "refusal" else gist(step)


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
    if len({str(given) for given in arguments}) < _AFTER_A_REFUSAL or scan.works_through_a_list(calls):
        return False
    if trouble == "refusal":
        return True
    kept = [str(arguments[0][name]).lower() for name in names - varied]
    only_knobs = all(_KNOBS.intersection(words(name)) and "id" not in words(name) for name in varied)
    names_a_record = any(role_of(name) == "id" for name in varied)  # trying one after another may be a search
    if not (first.failed or (trouble == "other" and len(text.split()) > 3 and _SAYS_NO.search(text))):
        if first.effect == "write":
            return False
        if only_knobs:
            return first.effect == "read" or len(text) > 40 or "[]" in text
        queries = [" ".join([str(given.get(name)) for name in sorted(varied)])[:300].lower() for given in arguments]
        is_substantial = len(text) > 40 and trouble != "nothing found"
        casts_about = bool(kept) and len(varied) > 1 and not names_a_record
        return _reworded(queries, is_substantial) or (is_substantial and (casts_about or _is_about(kept, text)))
    if only_knobs:
        return True
    if first.runs_code or any(name.lower() in text for name in varied if len(name) > 2):
        return False
    if trouble == "nothing found":
        return len({squashed(str(given).lower()) for given in arguments}) == 1
    if _is_about(kept, text):
        return True
    if _ABOUT_THE_CHOICE.search(text) and not re.search(r"\b(?:your|plan|tier|licen[cs]e|account)\b", text):
        return False
    return not names_a_record and bool(kept or len(varied) > 1 or role_of(min(varied)) == "free")


def _is_about(kept: list[str], answer: str) -> bool:
    """The answer names what never changed."""
    return any(len(value) > 1 and re.search(rf"(?<!\w){re.escape(value[:200])}(?!\w)", answer) for value in kept)


def _reworded(queries: list[str], found_something: bool) -> bool:
    """The same question in other words. After an empty answer only the very same words count: narrowing is sound."""
    if any(" " not in query for query in queries) or len({tuple(re.findall(r"\d+", query)) for query in queries}) > 2:
        return False
    sets = [{word.removesuffix("s") for word in re.findall(r"\w+", query)} for query in queries]
    return all(len(a & b) >= (min(len(a), len(b)) / 2 if found_something else len(a | b)) for a, b in pairwise(sets))
