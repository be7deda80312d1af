"""What a repeated call was told, once the parts that change by themselves are set aside.

Names of fields say little about that. The series does: progress keeps its direction, and noise does not.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from studio.analysis.evidence.sameness import TOKEN, gist, shape
from studio.analysis.evidence.steps import ERROR_CHARS, Step
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.findings.scan import Scan

_SERIES, _SERIES_CHARS = 3, 5000  # the fewest answers that show a trend, and the longest that are searched for one

UNFINISHED = re.compile(
    # In the name of a field, such a word counts only if the field is set.
    r'(?:running|pending|queued|in.progress|processing|waiting|working|building|starting)(?!\w+":|": [0fn\[])'
    r"|\bstill\b|\byet\b|not.ready|(?:state|status|phase)\W{1,4}[a-z]{2,20}ing\b"
    r"|(?:check|poll|try|come).{0,8}(?:again|back)|no new output"
)
FINISHED = re.compile(
    r"\b(?:done|finished|completed?|succeeded|failed|aborted|cancell?ed|delivered)\b(?!\W{1,4}(?:false|null|\d))"
)
SAYS_NO = re.compile(
    r"\b(?:not|no|cannot|never|only|requires?|must|[ui]n\w+ble|in(?:valid|active|sufficient)|\w*lock(?:ed|out)|disabled"
    r"|suspended|closed|frozen|expired|lapsed|withdrawn|revoked|refused|declined|denied|rejected|banned|barred|sorry"
    r"|prohibited|restricted|embargo\w*|blocked|shut|exceed\w*|overdue|unpaid|hold|quota|outside|discontinued)\b"
    r"""|n't|": ?false"""
)
_TAKES_THE_NEXT = word_set("next pop take claim dequeue receive draw roll random sample generate more oldest")
_FIGURE = re.compile(r"(-?\d{1,15}(?:\.\d{1,9})?)[a-z]{0,3}\.?")  # with its unit
_NUMBER = re.compile(r"(?<![\w-])\d{1,15}(?:\.\d{1,9})?(?=[g-z]{0,8}(?![\w-]))")  # not the digits in an id
_AN_AGE = re.compile(r"(?:time|(?<![a-z])age|ago|seconds|secs?|_s)$")
_OF_THE_MACHINE = word_set("cpu mem memory rss heap peak load rtt ping wall s us ns kb mb bytes tokens cost")
_OF_THE_CALLER = word_set("calls requests queries lookups hits polls checks views credits quota seq sequence")


def takes_the_next(step: Step) -> bool:
    return not _TAKES_THE_NEXT.isdisjoint(words(step.name))


def answers_to(scan: Scan, steps: list[Step], keys: list[str]) -> list[str]:
    """For each step, a text that is equal for equal answers. It is empty for a call that is made only once."""
    equal: dict[str, list[int]] = {}
    for position, key in enumerate(keys):
        equal.setdefault(key, []).append(position)
    acts = list(accumulate([step.effect not in ("read", "none") for step in steps]))
    answers = [""] * len(steps)
    for positions in [positions for positions in equal.values() if len(positions) > 1]:
        series: dict[str, list[int]] = {}
        differ = len({steps[at].text for at in positions}) > 1
        has_media = any(got.result.attachments for at in positions if (got := steps[at].action.answer))
        for at in positions:
            answers[at] = gist(steps[at]) if differ or has_media else steps[at].text.lower()
            if differ and len(positions) >= _SERIES and len(steps[at].text) < _SERIES_CHARS:
                series.setdefault(shape(answers[at]), []).append(at)
        first = steps[positions[0]]
        # A new id is the very point of a receipt, and of the next item in a queue that something else works on.
        others_acted = acts[positions[-1]] - acts[positions[0]] >= (1 if first.effect == "read" else len(positions))
        gives_receipts = first.effect == "write" and not first.runs_code
        for alike in [alike for alike in series.values() if len(alike) >= _SERIES]:
            told, step = [answers[at] for at in alike], steps[alike[0]]
            if _counts_down([steps[at].text for at in alike]):
                told = [steps[at].text.lower() for at in alike]
            elif (step.failed or not (others_acted or gives_receipts)) and not takes_the_next(first):
                ended = step is not first and UNFINISHED.search(answers[positions[0]][:ERROR_CHARS])
                purpose = f"{step.name} {step.tool.description[:300] if step.tool else ''}".lower()
                told = _without_noise(told, f"{purpose} {scan.request_before(step)}", step.failed or bool(ended))
            for at, answer in zip(alike, told, strict=True):
                answers[at] = answer
    return answers


def _counts_down(texts: list[str]) -> bool:
    columns = zip(*[map(float, _NUMBER.findall(text)) for text in texts], strict=False)
    return any(2 * column[-1] < column[0] and _falls(column) for column in columns)


def _falls(values: Sequence[float]) -> bool:
    return all(earlier > later for earlier, later in pairwise(values))


def _keeps_step(values: Sequence[float]) -> bool:
    return len({later - earlier for earlier, later in pairwise(values)}) == 1


def _without_noise(gists: list[str], purpose: str, final: bool) -> list[str]:
    """Blanks what changes while the rest of these answers of one shape stands. In a `final` one, nothing advances."""
    rows = [TOKEN.findall(text) for text in gists]
    varying = {at: column for at, column in enumerate(zip(*rows, strict=False)) if len(set(column)) > 1}
    # A clock that is left in a gist says how far something has got.
    if len(rows[0]) < 4 or 2 * len(varying) > len(rows[0]) or re.search(r"\d:\d\d:\d", gists[0]):
        return gists
    steady = [token for at, token in enumerate(rows[0]) if at not in varying]
    # An answer that is empty, long, over or a no has said its piece, so its figures are not what was asked for.
    said_its_piece = "[]" in gists[0] or len(steady) > 10 or bool(FINISHED.search(gists[0]) or SAYS_NO.search(gists[0]))
    has_a_figure = any(token not in purpose for token in filter(_FIGURE.fullmatch, steady))
    pieces = [re.split(f"({TOKEN.pattern})", text) for text in gists]  # tokens are at the odd places
    for at, column in varying.items():
        label = rows[0][at - 1] if at else ""
        figures = [float(found[1]) for found in map(_FIGURE.fullmatch, column) if found]
        is_wanted = any(word in purpose for word in words(label) if len(word) > 2)
        counts_calls = _OF_THE_CALLER.intersection(words(label)) and _keeps_step(figures) and not is_wanted
        if len(figures) < len(column) or "id" in words(label) or counts_calls:
            is_noise = True
        elif _falls(figures):
            is_noise = False
        elif figures == sorted(figures) and not _AN_AGE.search(label):
            is_serial = all(map(float.is_integer, figures)) and 100 < figures[0] < figures[-1] < 1.03 * figures[0]
            is_noise = final or (is_serial and not is_wanted and not UNFINISHED.search(gists[0]))
        else:
            jumps = max(figures) > 1.15 * min(figures)  # as a latency does, while a reading drifts
            is_aside = (has_a_figure and jumps) or not _OF_THE_MACHINE.isdisjoint(words(label))
            is_noise = final or (not is_wanted and (said_its_piece or is_aside))
        for row in pieces if is_noise else ():
            row[2 * at + 1] = "~"
    return ["".join(row) for row in pieces]
