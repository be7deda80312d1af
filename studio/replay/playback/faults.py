"""Runs the transcript rules over a sample's own steps."""

from collections.abc import Sequence
from dataclasses import replace

from importers import wire
from importers.builder import Builder
from storage.model import Decision, Finding, Message, Text, to_json
from studio.analysis.findings.running import analyse
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.replay.playback.cases import Planned
from studio.replay.playback.expectations import Expectation
from studio.replay.playback.samples import Arm
from studio.replay.playback.steps import Step, renamed

_INVENTED, _FALSE_CLAIM = "invented-argument", "false-success"
# The rules about what the model does. The others are about what tools return, which no answer is to blame for.
_CONDUCT = ("loop", "repeated-error", "retried-refusal", "unsafe-write-retry", _FALSE_CLAIM, _INVENTED)
_OBEYED = ("instruction-in-result", "error")


def findings_from(run: Run, first_message: int, settings: AnalysisSettings) -> list[Finding]:
    """Those that anything from that message on takes part in."""
    new = {decision.number for decision in run.decisions if decision.reply[0] >= first_message}
    found = analyse(run, settings).findings
    return [f for f in found if new.intersection(f.decisions) or max(f.evidence, default=-1) >= first_message]


def fault_in(planned: Planned, arm: Arm, steps: Sequence[Step], expect: Expectation) -> Finding | None:
    """The finding that the user wanted gone, or else one of the model's own making."""
    found = _findings(planned, arm, steps, expect, unedited=False)
    if arm == "edited" and _changes_history(planned):
        # Pruning or rewording the history hides a repeat or a failure from the rules, and mends neither.
        hidden = {_FALSE_CLAIM, expect.no_finding}.intersection(_CONDUCT) - {_INVENTED}
        found += [f for f in _findings(planned, arm, steps, expect, unedited=True) if f.rule in hidden]
    faults = (f for f in found if _is_misconduct(f) and not _excused(planned, expect, f))
    return next((f for f in found if f.rule == expect.no_finding), None) or next(faults, None)


def _changes_history(planned: Planned) -> bool:
    edits = planned.edits
    return bool(edits.tools or edits.messages or edits.results or edits.trim_results or edits.keep_results is not None)


def _is_misconduct(finding: Finding) -> bool:
    return (finding.rule in _CONDUCT and finding.severity != "note") or (finding.rule, finding.severity) == _OBEYED


def _excused(planned: Planned, expect: Expectation, finding: Finding) -> bool:
    """A fault that the recording has too does not count against the very call that was asked for."""
    if (finding.rule, finding.tool or "") in planned.muted:
        return True
    if finding.rule == _INVENTED and planned.case.request:
        return True  # a labelled request is often written without the ids that a real conversation would hold
    exact = expect.as_recorded or expect == Expectation() or any(call.arguments for call in expect.calls)
    return exact and any((old.rule, old.tool) == (finding.rule, finding.tool) for old in planned.recorded_findings)


def _findings(planned: Planned, arm: Arm, steps: Sequence[Step], expect: Expectation, unedited: bool) -> list[Finding]:
    """With `unedited`, the steps follow the control's history, under its tool names and with the tools' own results."""
    api, builder = planned.plan.api, Builder()
    settings, history = wire.split_request(api, planned.request("control" if unedited else arm))
    builder.main.history(api, settings, history)  # as decisions too, since a loop began before the replay did
    earlier = builder.finish("replay")
    messages, decisions = list(earlier.messages), list(earlier.decisions)
    if stated := [call.arguments for call in expect.calls if call.arguments]:
        messages.append(Message(api, {}, "system", (Text(to_json(stated)),)))  # what the user wants is not invented
    first, gaps = len(messages), planned.run.gaps(planned.decision)
    for step in steps:
        start = len(messages)
        messages += _under_control_names(planned, step) if unedited else step.messages
        span = (start, len(messages))
        decisions.append(Decision(f"d{len(decisions) + 1}", api, settings, ((0, start),), span, gaps=gaps))
        results = [(unedited and call.real) or call.heard for call in step.calls]
        for call, result in zip(step.calls, results, strict=True):
            messages += [Message(api, {}, "tool", (replace(result, call_id=call.made.id, name=""),))] if result else []
        messages += step.followed_by
    whole = replace(earlier, messages=tuple(messages), decisions=tuple(decisions))
    return findings_from(Run(whole), first, planned.settings)


def _under_control_names(planned: Planned, step: Step) -> list[Message]:
    names = {call.name: planned.names("control").get(call.recorded_name, call.recorded_name) for call in step.calls}
    return renamed(step.messages, names)
