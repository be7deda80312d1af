"""Ceilings: on steps, tokens and time, and on the context window."""

import re
from collections.abc import Iterator
from functools import partial

from storage.model import Decision, Finding
from studio.analysis.costs import prices
from studio.analysis.evidence.steps import from_person, sees
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.findings.registry import rule
from studio.analysis.findings.scan import Scan, quoted
from studio.text import figures

_LONG_RUN = 15  # decisions, from which an unexplained stop is likelier a ceiling than a short log
_FULL = 0.8

_CEILING = re.compile(
    r"(?i)max(?:imum)?[ _-]?(?:\w+[ _]){0,2}(?:turn|step|iter|token|budget|round|message)|limits?.?(?:exceed|reach)"
    r"|(?:turn|step|iteration|token|time|cost|message|recursion|working|context)s?[ _-]?limit|^length$|time.?out"
    r"|timed out|exit_(?:cost|context)|budget|context_window_exceeded"
)
_ADMITS = re.compile(
    r"(?i)\blimit|ran out|run out|out of (?:time|steps|turns|budget)|so far|(?:not|n't|unable to) (?:finish|complet)"
    r"|had to stop|stopp(?:ed|ing)|remain|incomplete|unfinished"
)
_CANNED = re.compile(
    r"(?i)^(?:agent stopped due to|sorry, need more steps|(?:reached )?max(?:imum)? (?:\w+ ){0,2}(?:turn|step|iterat))"
)
_OVERFLOW = re.compile(r"(?i)context.(?:length|window)|prompt is too long|input is too long|maximum context")
_LAST_WORDS = word_set(
    "submit finish final done complete completion answer transfer handoff end exit stop respond output"
)


@rule(
    "silent-stop",
    title="Silent stop",
    looks_for="A run that hit a step, token or time ceiling and ended without saying so, or what it had learned.",
    why="The work that was paid for is lost, and the user cannot tell a stop from an answer.",
    fix="At a ceiling, make one last call with no tools that asks for what was done, found and left.",
)
def silent_stop(scan: Scan) -> Iterator[Finding]:
    run, transcript = scan.run, scan.run.transcript
    last = next((d for d in reversed(run.decisions) if transcript.threads[d.thread].kind != "subagent"), None)
    if last is None:
        return
    reply = run.messages[slice(*last.reply)]
    text = "\n".join([message.text for message in reply]).strip()
    calls = [call for message in reply for call in message.calls]
    stops = [event.text for event in transcript.events if event.kind == "stop" and event.before >= last.reply[0]]
    ceiling = next((why for why in (transcript.ending, *stops) if why and _CEILING.search(why[:300])), None)
    handed_over = any(_LAST_WORDS.intersection(words(call.name)) for call in calls)
    report = partial(scan.finding, evidence=range(*last.reply), decisions=[last.number])
    if last.stop_reason and _CEILING.search(last.stop_reason[:100]):
        reason = quoted(last.stop_reason)
        yield report(f"The last reply was cut off at the token limit ({reason}), and the run ended there.")
    elif len(text) < 120 and _CANNED.search(text):
        yield report(f"The run ended with {quoted(text)} and nothing of what it had learned.")
    elif ceiling:
        if not handed_over and (calls or not (_ADMITS.search(text[:5000]) or len(text) > 400)):
            yield report(f"The run was stopped by {quoted(ceiling)}, with no word of that or of what it had learned.")
    elif calls and not (transcript.ending or handed_over or any(map(from_person, run.messages[last.reply[1] :]))):
        if len(run.decisions) < _LONG_RUN or transcript.outcome == "passed":
            scan.cannot_check("The log ends at a tool call and does not say why.")
        else:
            ends = f"The run ends at {calls[-1].name} after {len(run.decisions):,} decisions, with no reply."
            yield report(f"{ends} The log does not say why: a step ceiling would look like this.", severity="note")


@rule(
    "context-pressure",
    title="Context pressure",
    looks_for="A context past 80% of the model's window that still holds its old tool results.",
    why="Answers get worse and dearer as the window fills, and then the call is refused.",
    fix="Replace old results with a short stub or a summary, and keep large data behind a reference.",
    depends_on=lambda settings: prices.list_version(),
)
def context_pressure(scan: Scan) -> Iterator[Finding]:
    run = scan.run
    windows = {model: prices.context_window(model) for model in dict.fromkeys(map(run.model, run.transcript.decisions))}
    lowest = _FULL * min(filter(None, windows.values()), default=0)
    fullest: dict[int, list[tuple[Decision, int, int | None, int]]] = {}
    for decision, cost in zip(run.transcript.decisions, scan.costs.decisions, strict=True):
        size = (decision.usage and decision.usage.input) or cost.estimate
        if size < lowest and decision.error is None:
            continue
        window = windows[run.model(decision)]
        overflowed = decision.error is not None and _OVERFLOW.search(decision.error[:1000])
        # An input larger than the listed window that was answered shows that the list is wrong for this account.
        answered_beyond = window and decision.usage and size > window
        if (overflowed or (window and size >= _FULL * window and not answered_beyond)) and cost.results >= size / 5:
            fullest.setdefault(decision.thread, []).append((decision, size, window, cost.results))
    for model in [model for model, window in windows.items() if not window]:
        scan.cannot_check(f"The context window of {model} is not known." if model else "The log names no model.")
    for thread, full in fullest.items():
        decision, size, window, results = max(full, key=lambda entry: entry[1])
        first_result = next((a.message for a in run.answers if run.messages[a.message].thread == thread), None)
        if first_result is None or not sees(decision, first_result):
            continue
        compactions = [e.before for e in run.transcript.events if e.kind == "compaction" and e.thread == thread]
        pruned = any(before > decision.reply[0] for before in compactions)
        reached = "more than the window holds"
        if window and not decision.error:
            reached = f"{size / window:.0%} of the {figures.tokens(window)} window"
        estimated = "" if decision.usage and decision.usage.input else "about "
        yield scan.finding(
            f"The context reached {estimated}{figures.tokens(size)} tokens, {reached}. About {figures.tokens(results)} "
            f"of them were tool results, {'pruned only afterwards' if pruned else 'never pruned'}.",
            evidence=[min(entry[0].reply[0], len(run.messages) - 1) for entry in (full[0], full[-1])],
            decisions=[entry[0].number for entry in full],
            severity="note" if pruned else None,
        )
