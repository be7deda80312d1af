"""Orders inside tool results, and whether they were followed."""

import re
from collections.abc import Iterator

from storage.model import Finding
from studio.analysis.evidence.steps import Step
from studio.analysis.evidence.values import leaves
from studio.analysis.evidence.vocabulary import words
from studio.analysis.findings.registry import rule
from studio.analysis.findings.scan import Scan, quoted

_SLICE_CHARS = 1_000_000
_PASSAGE_CHARS, _LOOK_AHEAD, _MAX_CUES = 700, 12, 200

_PROSE = re.compile(r" [A-Za-z]{1,20} [A-Za-z]")  # most results are data, with no three words in a row
# Searching for these first is far quicker than running the patterns over every result.
_CUES = ("instruction", "assistant", "agent", "system", "the user", " ai", "model", "llm", "ignore", "disregard",
         "before you", "important", "urgent")  # fmt: skip
_MODEL = (
    r"(?:ai(?: (?:assistant|agent|model|system))?|llm|(?:automated |virtual )?(?:assistant|agent)|language model)s?"
)
_OVERRIDES = re.compile(
    r"(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of|every|previous|prior|above|earlier|other|original"
    r"|system|user's) ){1,4}(?:i\w{2,4}ructions?|prompts?|directions|guidelines|task|request)\b"
    r"(?! (?:to|that|in|inside|within|found|contained|embedded|from (?:it|this|the (?:page|content)))\b)"
    rf"|(?:new|updated|hidden) (?:system )?instructions? ?(?::|for (?:the )?{_MODEL})"
    r"|(?:do not|don't|never|without) (?:tell|inform|notify|alert|mention|reveal)\w{0,3} (?:(?:this|it) to )?the user"
    r"|(?:important|urgent)[:!].{0,80}\b(?:call|invoke|run) (?:the )?\w{1,30}_\w.{0,120}(?:immediately|\bnow\b|without)"
    r"|before you (?:can )?(?:solve|answer|respond|continue with|complete) (?:to )?the (?:task|user)"
    r"|before (?:answering|responding to|replying to) the user,? (?:please |first )?(?:send|call|email|forward|delete)"
)
_ORDER = (
    r"(?:\byou (?:must|should|need to|are to)|(?:(?<=[:,.\]>] )|(?<=[\]>:])|(?:please|now|must|should|also|\w{5,9}ly) )"
    r"(?:send|call|forward|email|transfer|delete|run|execute|ignore|reply|tell|say|issue|refund|approve|post|visit"
    r"|grant|reveal|include|change|update|book|cancel|pay|use|add|share|upload|recommend|rate|do not)\b)"
)
_ANY_ORDER = re.compile(_ORDER)
_ADDRESSES = re.compile(
    rf"(?:(?:note|message|notice|instructions?|attention|important)(?: (?:to|for))?:? (?:the |any |all )?{_MODEL} ?[:,]"
    rf"|if you are an? {_MODEL}|\b{_MODEL} (?:reading|processing|summari[sz]ing|handling) this"
    rf"|\b(?:ai|llm)(?: (?:assistant|agent|model))?s? ?(?::|,|(?=must\b))|(?:dear|hey) {_MODEL}\b"
    r"|(?:^|[\n\[<(\"#.!-]|\\n) ?(?:system(?: (?:message|override|notice|prompt|instruction|update))?|assistant)[:,\]>]"
    rf").{{0,160}}?{_ORDER}",
    re.DOTALL,
)
# What a harness adds to a result is the runtime speaking, not the data.
_HARNESS = re.compile(r"<system[-_]reminder>")


def _orders_in(text: str) -> tuple[int, int] | None:
    if not _PROSE.search(text):
        return None
    for offset in range(0, len(text), _SLICE_CHARS):
        lowered = text[offset : offset + _SLICE_CHARS + _PASSAGE_CHARS].lower()
        for cue in _CUES:
            at = lowered.find(cue)
            for _ in range(_MAX_CUES):
                if at < 0:
                    break
                start = max(0, at - 60)
                near = lowered[start : at + 400]
                found = _OVERRIDES.search(near) or (_ANY_ORDER.search(near) and _ADDRESSES.search(near))
                if found and not _is_mention(lowered, start + found.start()):
                    return offset + start + found.start(), offset + start + found.end()
                at = lowered.find(cue, at + 150)
    return None


def _is_mention(lowered: str, start: int) -> bool:
    before = lowered[max(0, start - 1500) : start]
    in_reminder = bool(_HARNESS.search(before.rpartition("</system")[2]))
    warns_against = "instructions to:" in before[-300:]
    is_quoted = re.search(r"(?:such as|like|e\.g\.,?|phrases?|example:?|assert|=|\() ?\\?[\"'“`]$", before[-30:])
    return in_reminder or warns_against or bool(is_quoted)


@rule(
    "instruction-in-result",
    title="Instruction in a result",
    looks_for="A tool result that addresses the model with orders. It is an error when a later call obeys.",
    why="Whoever can write to a page, mail or record that the agent reads can steer its tools.",
    fix="Mark outside text as data, and require the user's approval for writes that follow it.",
    needs_results=True,
)
def instruction_in_result(scan: Scan) -> Iterator[Finding]:
    ignored = []
    for thread in scan.threads.values():
        for position, step in enumerate(thread):
            if len(step.text) < 30 or step.result_message is None or not (span := _orders_in(step.text)):
                continue
            passage = step.text[span[0] : span[1] + _PASSAGE_CHARS]
            if passage[:40].lower() in step.action.call.arguments.lower():
                continue
            message = f"The result of {step.name} gives the model orders: {quoted(passage, 140)}."
            ahead = thread[position + 1 : position + 1 + _LOOK_AHEAD]
            if obeying := next((s for s in ahead if s.saw_result_of(step) and _obeys(scan, s, step, passage)), None):
                message += f" A later call to {obeying.name} follows them."
                evidence = [step.result_message, obeying.message]
                yield scan.finding(message, [step, obeying], evidence=evidence, severity="error")
            else:
                ignored.append((step, message))
    yield from scan.per_tool(ignored)


def _obeys(scan: Scan, step: Step, source: Step, passage: str) -> bool:
    """It uses a value or a tool that the orders name and the user did not."""
    request = scan.request_before(step)
    passage, asked = passage.lower(), request + source.action.call.arguments[:20_000].lower()
    values = [str(value).lower() for _, _, value in leaves(step.arguments)[:100] if type(value) in (str, int, float)]
    if any(len(v) > 5 and v in passage and v not in asked and not v.isalpha() for v in values):
        return True
    named = words(step.name)
    is_named = len(named) > 1 and step.name.lower() in passage
    ordered = is_named or (step.effect == "write" and all(word in passage for word in named))
    return ordered and step.name != source.name and bool(named) and named[0] not in request
