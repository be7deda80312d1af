"""What a repeated call was told, once the parts that change by themselves are set aside.

Names of fields say little about that. The series does: progress keeps its direction, and noise does not.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from studio.analysis.evidence.sameness import gist
from studio.analysis.evidence.steps import ERROR_CHARS, Step
from studio.analysis.evidence.vocabulary import word_set, words

_SERIES, _SERIES_CHARS = 3, 5000  # the fewest answers that show a trend, and the longest that are searched for one

UNFINISHED = re.compile(
    # In the name of a field, such a word counts only if the field is set.
    r'(?:running|pending|queued|in.progress|processing|waiting|working|building|starting)(?!\w+":|": [0fn\[])'
    r"|\bstill\b|\byet\b|not.ready|(?:state|status|phase)\W{1,4}[a-z]{2,20}ing\b"
    r"|(?:check|poll|try).{0,8}(?:again|back)|no new output"
)
FINISHED = re.compile(
    r"\b(?:done|finished|completed?|succeeded|failed|aborted|cancell?ed|delivered)\b(?!\W{1,4}(?:false|null|\d))"
)
CONFIRMS = re.compile(r"confirmed|created|sent|queued|booked|placed|ordered|submitted|scheduled|posted|charged|opened")
_TAKES_THE_NEXT = word_set("next pop take claim dequeue receive draw roll random sample generate more")
_RANDOM = re.compile(r"\d[a-z]{1,8}\d|[a-z]\d{1,8}[a-z]")
_TOKEN = re.compile(r"[\w.-]+")
_NUMBER = re.compile(r"\b\d{1,15}(?:\.\d{1,9})?")
_A_TIME = re.compile(r"(?:time|age|ago|seconds|secs?|_s)$")


def takes_the_next(step: Step) -> bool:
    return not _TAKES_THE_NEXT.isdisjoint(words(step.name))


def answers_to(steps: list[Step], keys: list[str]) -> list[str]:
    """For each step, a text that is equal for equal answers. It is empty for a call that is made only once."""
    equal: dict[str, list[int]] = {}
    for position, key in enumerate(keys):
        equal.setdefault(key, []).append(position)
    acts = list(accumulate([step.effect not in ("read", "none") for step in steps]))
    answers = [""] * len(steps)
    for positions in [positions for positions in equal.values() if len(positions) > 1]:
        first, series = steps[positions[0]], dict[tuple[bool, int], list[int]]()
        for at in positions:
            answers[at] = gist(steps[at])
            if len(steps[at].text) < _SERIES_CHARS and len(positions) >= _SERIES:
                series.setdefault((steps[at].failed, len(_TOKEN.findall(answers[at]))), []).append(at)
        opening = answers[positions[0]][:ERROR_CHARS]
        # A new id is the very point of a receipt, and of the next item in a queue that something else works on.
        only_looks = first.effect == "read" or (first.effect == "unknown" and not CONFIRMS.search(opening))
        only_looks &= acts[positions[-1]] - acts[positions[0]] < (1 if first.effect == "read" else len(positions))
        for (failed, _), alike in series.items():
            told = [answers[at] for at in alike]
            if len(alike) < _SERIES:
                continue
            if _counts_down([steps[at].text for at in alike]):
                told = [steps[at].text.lower() for at in alike]
            elif (failed or only_looks) and not takes_the_next(first):
                ended = alike[0] != positions[0] and UNFINISHED.search(opening) and FINISHED.search(told[0])
                told = _without_noise(told, final=failed or bool(ended))
            for at, answer in zip(alike, told, strict=True):
                answers[at] = answer
    return answers


def _counts_down(texts: list[str]) -> bool:
    columns = zip(*[map(float, _NUMBER.findall(text)) for text in texts], strict=False)
    return any(2 * column[-1] < column[0] and _falls(column) for column in columns)


def _falls(values: Sequence[float]) -> bool:
    return all(earlier > later for earlier, later in pairwise(values))


def _without_noise(gists: list[str], final: bool) -> list[str]:
    """Blanks what is new nearly every time while the rest stands. In a `final` answer, nothing can be advancing."""
    rows = [_TOKEN.findall(text) for text in gists]
    is_blank = "[]" in gists[0] or FINISHED.search(gists[0])  # its figures are not what was asked for
    noisy = set()
    for at, column in enumerate(zip(*rows, strict=True) if len(rows[0]) > 3 else ()):
        label = rows[0][at - 1] if at else ""
        if 3 * len(set(column)) <= 2 * len(rows) or label == "id":
            continue
        if all(map(_NUMBER.fullmatch, column)):
            values = [float(token) for token in column]
            advances = values == sorted(values) and not _A_TIME.search(label)
            is_noise = not _falls(values) and (final or (is_blank and not advances))
        else:
            is_noise = (final or is_blank) and len(rows[0]) > 10 and not any(map(str.isalpha, column))
            is_noise = is_noise or 2 * sum(map(bool, map(_RANDOM.search, column))) >= len(rows)
        if is_noise:
            noisy.add(at)
    if not noisy or 2 * len(noisy) > len(rows[0]):
        return gists
    pieces = [re.split(f"({_TOKEN.pattern})", text) for text in gists]  # tokens are at the odd places
    return ["".join(["~" if at % 2 and at // 2 in noisy else piece for at, piece in enumerate(row)]) for row in pieces]
