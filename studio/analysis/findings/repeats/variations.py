"""Calls that differ, but only in ways that have no bearing on the one answer that they all get."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from importers.values import as_dict
from studio.analysis.evidence.facts import role_of
from studio.analysis.evidence.sameness import essentials, gist, without_echoes
from studio.analysis.evidence.sources import squashed
from studio.analysis.evidence.steps import ERROR_CHARS, Step, trouble_in
from studio.analysis.evidence.vocabulary import has_word, word_set, words
from studio.analysis.findings.repeats.answers import SAYS_NO
from studio.analysis.findings.scan import Scan, quoted

_AFTER_A_REFUSAL, _OTHERWISE = 3, 4  # calls
_VOLATILE_CHARS = 24  # by how much two answers can differ in length and still say the same

_KNOBS = word_set("limit max format page offset timeout verbose verbosity retry retries force sort encoding quality")
_ACKNOWLEDGES = re.compile(
    r"\b(?:ok|done|new|success\w*|thank\w*|now|true|set|sent|put|written|(?:sav|add|record|logg|not|stor|updat|creat|queu|mov"
    r"|accept|appli|receiv|plac|regist\w+|schedul|confirm|submitt|appen?d|mark|enter|fil|complet|chang)ed)\b"
    r'(?!": ?false)|(?:was|were|been) \w+(?:ed|wn)\W*$'
)
_SENTENCE = re.compile(r"\b(?:is|are|was|were|has|have|this|your|our|the)\b")
_WHATEVER = re.compile(r"\b(?:every|any|all|regardless|whatever)\b")
# Answers that are about the very thing that was tried, so that trying another is sound.
_ABOUT_THE_CHOICE = re.compile(r"availab|stock|sold|(?:already|is) taken|booked|\bthat\b")
_ABOUT_THE_CALLER = re.compile(r"\b(?:your|plan|tier|licen[cs]e|account)\b")


class Loop(NamedTuple):
    steps: list[Step]
    message: str


def idle_variations(scan: Scan, steps: list[Step]) -> Iterator[Loop]:
    for _, same_tool in groupby([step for step in steps if step.effect != "none"], lambda step: (step.name, step.turn)):
        calls = list(same_tool)
        if len(calls) < _AFTER_A_REFUSAL or sum(_may_agree(a.text, b.text) for a, b in pairwise(calls)) < 2:
            continue
        # A refusal is the same one whichever request it quotes.
        for _, same_answer in groupby(calls, lambda s: without_echoes(s) if s.trouble == "refusal" else gist(s)):
            alike = list(same_answer)
            ended_well = alike[-1] is not calls[-1] and calls[-1].succeeded
            if len(alike) >= _AFTER_A_REFUSAL and not ended_well and _changes_were_idle(scan, alike):
                tried = f"{alike[0].name} was called {len(alike)} times"
                yield Loop(alike, f"{tried} with changes that made no difference to {quoted(alike[0].text)}.")


def _may_agree(one: str, other: str) -> bool:
    """A quick test that spares most results the full comparison."""
    return one == other or (abs(len(one) - len(other)) < _VOLATILE_CHARS and len(one) < ERROR_CHARS)


def _changes_were_idle(scan: Scan, calls: list[Step]) -> bool:
    first, text = calls[0], calls[0].text[:ERROR_CHARS].lower()
    trouble = trouble_in(text) if first.failed or len(text) < 300 else None
    if len({step.message for step in calls}) < (_AFTER_A_REFUSAL if trouble == "refusal" else _OTHERWISE):
        return False
    arguments = [as_dict(essentials(step)) for step in calls]
    if len({str(given) for given in arguments}) < _AFTER_A_REFUSAL or scan.works_through_a_list(calls):
        return False
    names = {name for given in arguments for name in given}
    varied = {name for name in names if any(given.get(name) != arguments[0].get(name) for given in arguments)}
    kept = [str(arguments[0][name]).lower() for name in names - varied]
    is_about_the_kept = any(len(value) > 1 and has_word(text, value) for value in kept)
    only_knobs = all(_KNOBS.intersection(words(name)) and "id" not in words(name) for name in varied)
    is_a_search = any(role_of(name) == "id" for name in varied)  # through one record after another
    says_no = first.failed or (trouble == "other" and _turns_down(first, text))
    if trouble == "refusal" or (says_no and only_knobs):
        return True
    if says_no:
        blames_the_varied = any(name.lower() in text for name in varied if len(name) > 2) and not _WHATEVER.search(text)
        if first.runs_code or blames_the_varied:
            return False
        if trouble == "nothing found":
            return len({squashed(str(given).lower()) for given in arguments}) == 1
        is_a_choice = len(varied) == 1 and _ABOUT_THE_CHOICE.search(text) and not _ABOUT_THE_CALLER.search(text)
        has_a_fixed_aim = bool(kept) or len(varied) > 1 or role_of(min(varied)) in ("free", "amount")
        return is_about_the_kept or (has_a_fixed_aim and not (is_a_search or is_a_choice))
    if first.effect == "write":
        return False
    if only_knobs:
        return first.effect == "read" or len(text) > 40 or "[]" in text
    queries = [" ".join([str(given.get(name)) for name in sorted(varied)])[:300].lower() for given in arguments]
    is_substantial = len(text) > 40 and trouble != "nothing found"
    casts_about = bool(kept) and len(varied) > 1 and not is_a_search
    return _reworded(queries, is_substantial) or (is_substantial and (casts_about or is_about_the_kept))


def _turns_down(step: Step, text: str) -> bool:
    """There are few ways to say that a thing was done and any number to say why not, so an act must show the first."""
    if SAYS_NO.search(text) and len(text.split()) > 3:
        return True
    own_words = words(step.name) + words(step.tool.description[:40] if step.tool else "")[:1]
    is_done = _ACKNOWLEDGES.search(text) or any(re.search(rf"\b{word[:-1]}\w{{0,2}}ed\b", text) for word in own_words)
    return (
        step.effect != "read"
        and not (is_done or step.runs_code)
        and bool(SAYS_NO.search(text) or _SENTENCE.search(text))
    )


def _reworded(queries: list[str], found_something: bool) -> bool:
    """The same question in other words. After an empty answer only the very same words count: narrowing is sound."""
    if any(" " not in query for query in queries) or len({tuple(re.findall(r"\d+", query)) for query in queries}) > 2:
        return False
    sets = [{word.removesuffix("s") for word in re.findall(r"\w+", query)} for query in queries]
    return all(len(a & b) >= (min(len(a), len(b)) / 2 if found_something else len(a | b)) for a, b in pairwise(sets))
