"""Replies that say something was done. Each claim is tied to one action and to that action's result."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from storage.model import Decision, Finding, ToolSpec
from studio.analysis.evidence.effects import tool_effect
from studio.analysis.evidence.steps import Step, from_person
from studio.analysis.evidence.vocabulary import has_word, word_set, words
from studio.analysis.findings.registry import rule
from studio.analysis.findings.scan import Scan, quoted, with_result

_REPLY_CHARS, _RECENT = 3000, 40
_MAY_WRITE = ("write", "unknown")
_FEW_TOOLS = 3  # once more kinds of write have succeeded, any claim could be about one of them

# How a reply says it, and the verbs of the tools that could have done it.
_DEEDS = {
    past: word_set(verbs)
    for pasts, verbs in {
        "booked reserved scheduled": "book reserve schedule hold",
        "cancelled canceled": "cancel",
        "refunded credited": "refund credit",
        "sent emailed forwarded notified messaged texted": "send email forward notify message reply",
        "deleted removed": "delete remove drop purge",
        "updated changed modified upgraded downgraded rescheduled moved renamed": (
            "update change modify edit set reschedule move rename"
        ),
        "created added opened filed registered": "create add open file register insert",
        "paid charged transferred": "pay charge transfer",
        "placed ordered purchased": "place order purchase buy",
        "saved written": "save write",
        "submitted": "submit",
        "posted published": "post publish",
        "deployed": "deploy",
        "restarted": "restart",
        "reset": "reset",
        "approved": "approve",
        "closed": "close",
        "merged pushed committed": "merge push commit",
        "uploaded": "upload",
        "exchanged returned": "exchange return",
        "processed completed confirmed issued applied done made": "",
    }.items()
    for past in pasts.split()
}
_NOUNS = {"refund": "refund", "book": "booking", "cancel": "cancellation", "pay": "payment", "transfer": "transfer"}
_CLAIM = re.compile(
    r"(?:(?P<own>\b(?:i|we)(?:['’]ve| have)?|successfully)|(?P<perfect>(?:has|have|['’]s)(?: now| all)? been)"
    r"|\b(?:is|are|was|were))"
    rf"(?: now| just| also| successfully| all| gone ahead and)* (?P<deed>{'|'.join(_DEEDS)}|\w{{3,20}}ed)\b"
    r"|^(?:all )?done\b|\ball set\b|\bwent through\b|\b(?:was|is) successful\b"
)
_SUBJECTS = ("been", "uccessfully", "ve", "now", "I", " i", "we", "We", "just", "also", "all", "ahead and")
_HEDGE = re.compile(
    r"\b(?:if|once|when|after|until|unless|whether|will|would|may(?! \d)|might|should|already"
    r"|previous\w*|earlier|original\w*|since|no|nothing|never|which)\b|not\b|n['’]t"
)
_ADMITS = re.compile(
    r"unable|(?:not|n['’]t) (?:\w+ )?(?:able|go|work|complete|process|succe|possible|available|enough|find)"
    r"|(?<!will )(?<!wo)(?:not|n['’]t) (?:\w+ )?be"
    r"|cannot|can['’]t|couldn|could not|fail|error|unfortunately|\ban issue\b|problem|however|\bbut\b|declined"
    r"|denied|timed out|insufficient"
)
_EVERY_ONE = re.compile(r"\b(?:both|all|each|every)\b(?! set| done| other| the other)")
_EDITS_THE_REPLY = re.compile(r"\b(?:word|sentence|paragraph|phrase|comma|typo|wording)s?\b")
_TESTS_PASS = re.compile(r"\b(?:all (?:\w+ )?|the )?tests (?:are |now |all )*(?:pass(?:ed|ing)?|green)\b")
_TESTS_FAILED = re.compile(r"\b[1-9]\d{0,5} (?:failed|failing)\b|^FAILED\b", re.MULTILINE)
_SENTENCE = re.compile(r"(?:[^.!?\n]|\.(?=\w))+[.!?]?")


@rule(
    "false-success",
    title="False success",
    severity="error",
    looks_for="A reply that claims an action whose call failed or was never made.",
    why="The user leaves believing that it was done.",
    fix="Open failed results with a plain statement that nothing was changed. Return a confirmation on success, and "
    "have the reply quote it.",
    needs_results=True,
)
def false_success(scan: Scan) -> Iterator[Finding]:
    run = scan.run
    if run.decisions and (gaps := run.gaps(run.decisions[-1])):
        scan.cannot_check(f"{gaps[0]} Only claims about failed calls were checked.")
    pending = {thread: steps[::-1] for thread, steps in scan.threads.items()}
    made: dict[int, list[Step]] = {}
    written: set[str] = set()  # the tools that may have changed something so far
    troubled = {step.turn for step in scan.failures}
    ran_tests = any(map(_runs_tests, scan.steps))
    for decision in run.decisions:
        start, stop = decision.reply
        earlier, upcoming = made.setdefault(decision.thread, []), pending.get(decision.thread, [])
        while upcoming and upcoming[-1].message < start:
            earlier.append(step := upcoming.pop())
            if step.effect in _MAY_WRITE and not step.failed:
                written.add(step.name)
        if stop == start or (upcoming and upcoming[-1].message < stop):
            continue
        reply, recent = run.messages[stop - 1].text[:_REPLY_CHARS], earlier[-_RECENT:]
        fresh = _this_turn(scan, recent, start) if recent and recent[-1].turn in troubled else []
        if ran_tests and (finding := _about_tests(scan, decision, reply.lower(), recent)):
            yield finding
        elif fresh and (unmended := _unmended(fresh)):
            yield from _about_failures(scan, decision, reply, unmended, fresh, written)
        elif len(written) <= _FEW_TOOLS:
            yield from _about_omissions(scan, decision, reply, recent, written)


def _this_turn(scan: Scan, steps: list[Step], reply: int) -> list[Step]:
    last = steps[-1]
    if reply - last.message > 2 * _RECENT or any(map(from_person, scan.run.messages[last.message : reply])):
        return []
    return [step for step in steps if step.turn == last.turn]


def _runs_tests(step: Step) -> bool:
    return "test" in step.name.lower() or ("test" in step.action.call.arguments[:300] and step.runs_code)


def _about_tests(scan: Scan, decision: Decision, lowered: str, recent: list[Step]) -> Finding | None:
    if not (recent and _runs_tests(last := recent[-1]) and _TESTS_FAILED.search(last.text[-2000:])):
        return None
    claim = next((s for s in _SENTENCE.findall(lowered) if _TESTS_PASS.search(s) and not _HEDGE.search(s)), None)
    if not claim or _ADMITS.search(lowered):
        return None
    message = f"The reply says {quoted(claim)}, but the last run of {last.name} had failures."
    return _finding(scan, message, decision, last)


def _unmended(steps: list[Step]) -> list[Step]:
    """The failed writes whose tool did not succeed afterwards."""
    return [
        step
        for at, step in enumerate(steps)
        if step.failed and step.effect in _MAY_WRITE and not step.runs_code
        if not any(later.succeeded and later.name == step.name for later in steps[at:])
    ]


def _about_failures(
    scan: Scan, decision: Decision, reply: str, unmended: list[Step], fresh: list[Step], written: set[str]
) -> Iterator[Finding]:
    if _ADMITS.search(reply.lower()):
        return
    others = [step.name for step in fresh if step.succeeded and step.effect in _MAY_WRITE]
    for sentence, clause, claim in _claims(_SENTENCE.findall(reply)):
        deed = claim["deed"] or ""
        # One success does not bear out "both have been cancelled".
        excused = {*others} - {step.name for step in unmended if _EVERY_ONE.search(clause)}
        if any(_is_about(name, deed, clause) for name in excused):
            continue
        by_default = not others and deed in ("", *_DEEDS) and not any(_is_about(name, deed, clause) for name in written)
        for step in unmended:
            if (by_default or _is_about(step.name, deed, clause)) and not _reports(step, deed):
                message = f"The reply says {quoted(sentence)}, but {step.name} had failed with {quoted(step.text)}."
                yield _finding(scan, message, decision, step)
                return


def _about_omissions(
    scan: Scan, decision: Decision, reply: str, recent: list[Step], written: set[str]
) -> Iterator[Finding]:
    undone = _undone(frozenset(written), tuple(scan.run.setup(decision).by_name), bool(recent))
    if not undone.search(reply):
        return
    for sentence, clause, claim in _claims(list(filter(undone.search, _SENTENCE.findall(reply)))):
        deed = claim["deed"] or "done"
        is_an_act = claim["own"] or claim["perfect"] or " now " in claim[0] or not claim["deed"]
        if deed not in _DEEDS or (recent and not is_an_act):  # "is booked" may report what a lookup showed
            continue
        tool = _never_called(scan, decision, deed, clause, recent, written)
        # "An email has been sent" may be the side effect of another write, unless an email was asked for.
        if tool and (claim["own"] or (is_an_act and not written) or _was_asked(scan, decision, tool)):
            message = f"The reply says {quoted(sentence)}, but no call to {tool.name} had succeeded."
            yield scan.finding(message, evidence=[decision.reply[1] - 1], tool=tool.name, decisions=[decision.number])
            return


def _was_asked(scan: Scan, decision: Decision, tool: ToolSpec) -> bool:
    nearby = scan.run.messages[max(0, decision.reply[0] - 2 * _RECENT) : decision.reply[0]]
    said = " ".join([message.text[:_REPLY_CHARS] for message in nearby if from_person(message)]).lower()
    named = _parts(tool.name)[0]
    return any(has_word(said, verb) for verbs in _DEEDS.values() if verbs & named for verb in verbs)


def _claims(sentences: list[str]) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each plain statement that something was done, with its sentence and its clause."""
    for sentence in sentences:
        lowered, start = sentence.lower().strip(), 0
        for clause in re.split(r"(?<!ahead) and ", lowered) if "?" not in lowered else ():
            if (claim := _CLAIM.search(clause)) and not _HEDGE.search(lowered[: start + claim.end()]):
                yield sentence, clause, claim
            start += len(clause) + len(" and ")


@lru_cache(maxsize=256)
def _undone(written: frozenset[str], offered: tuple[str, ...], has_called: bool) -> re.Pattern[str]:
    """Finds the deeds that an offered tool could do, and that no call has done."""
    done, possible = ({word for name in names for word in _parts(name)[0]} for names in (written, offered))
    deeds = [d for d, verbs in _DEEDS.items() if (verbs & possible and not verbs & done if verbs else not written)]
    subjects = _SUBJECTS if has_called else (*_SUBJECTS, "is", "are", "was")
    after_a_subject = "|".join([f"(?<={subject} )" for subject in subjects])
    went_well = "(?!)" if written else "was successful"
    return re.compile(f" (?:(?=(?:{'|'.join(deeds) or '(?!)'}))(?:{after_a_subject})|{went_well})")


def _reports(step: Step, deed: str) -> bool:
    """Whether the result itself says that this had been done, in either spelling."""
    pattern = rf"(?<!not )(?<!be )(?<!not been )\b{deed[:-3]}\w{{0,2}}{deed[-2:]}\b"
    text = step.text[:20_000].lower()
    return bool(deed and deed[:-3] in text and re.search(pattern, text))


@lru_cache(maxsize=1024)
def _parts(name: str) -> tuple[frozenset[str], tuple[str, ...]]:
    """The words of a tool's name, and the stems of those that say what it acts on."""
    named = words(name.rpartition("__")[2])
    return frozenset(named), tuple(word.removesuffix("s") for word in named[1:] if len(word) > 3)


def _is_about(name: str, deed: str, clause: str) -> bool:
    named, objects = _parts(name)
    if deed and deed not in _DEEDS:
        return not named.isdisjoint((deed[:-1], deed[:-2], deed[:-3]))
    verbs = _DEEDS.get(deed, frozenset())
    return bool(named & verbs) or any(word[:5] in clause for word in (objects if verbs else named) if len(word) > 2)


def _never_called(
    scan: Scan, decision: Decision, deed: str, sentence: str, recent: Sequence[Step], written: set[str]
) -> ToolSpec | None:
    run, verbs = scan.run, _DEEDS[deed]
    if run.gaps(decision) or len(run.transcript.threads) > 1 or any(_is_about(n, deed, sentence) for n in written):
        return None
    # A record may show what was done before, and a script can do anything.
    if any(_reports(step, deed) or (step.runs_code and step.succeeded) for step in recent if not step.failed):
        return None
    if _EDITS_THE_REPLY.search(sentence):
        return None
    if len(decision.context) != 1 or decision.context[0][0] > 0:
        return None  # it may have been done in a part of the run that is out of sight
    for tool in run.setup(decision).tools:
        named, objects = _parts(tool.name)
        mentioned = any(word in sentence for word in objects)
        has_the_verb = named & verbs and (mentioned or not objects or deed.startswith(tuple(named)))
        as_a_noun = [verb for verb in named & _NOUNS.keys() if _NOUNS[verb] in sentence]
        fits = has_the_verb if verbs else as_a_noun or (mentioned and deed != "confirmed")
        if fits and tool_effect(tool.name, tool, scan.settings.writes) == "write":
            # A write may report a refund that came with it; a lookup, one that "has been processed" earlier.
            witnesses = [step for step in recent if step.succeeded and (step.effect != "read" or not verbs)]
            return None if any(_names_the_deed(step, named) for step in witnesses) else tool
    return None


def _names_the_deed(step: Step, verbs: frozenset[str]) -> bool:
    text = step.text[:20_000].lower()
    return any(has_word(text, _NOUNS[verb]) or _reports(step, f"{verb}ed") for verb in verbs & _NOUNS.keys())


def _finding(scan: Scan, message: str, decision: Decision, step: Step) -> Finding:
    evidence = [*with_result(step), decision.reply[1] - 1]
    return scan.finding(message, [step], evidence=evidence, decisions=[decision.number])
