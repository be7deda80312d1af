"""One sample: runs the agent behind a port of its own, then its check, and says what came of it."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from importers.calls.exchange import Exchange
from importers.credentials import MASK, without_keys
from importers.values import dig
from storage.model import StudioError, digest, to_json
from studio.export.secrets.search import without_secrets
from studio.jobs.budget import Bill, Halt
from studio.loopback import processes
from studio.loopback.answering import answering
from studio.loopback.processes import Ended
from studio.providers import local_model
from studio.providers.errors import ProviderError
from studio.replay.playback.samples import Arm, Score
from studio.replay.rerun.calls import Calls, Shared
from studio.replay.rerun.recording import Diverged, Recording
from studio.replay.rerun.records import NOT_EDITED, RerunDesign, RerunSample
from studio.replay.rerun.unanswered import Unanswered
from studio.text import figures

_CANNOT_RUN = (126, 127)  # a shell's statuses for a program that it cannot start
_LAST_CALL_SECONDS = 1  # a call outlasts the time limit, so that it is the limit which ends the command
_LAST_WORDS_CHARS = 200
_NEVER_CALLED = "without calling the model. Check that it reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL"


@dataclass(frozen=True)
class Start:
    """Where the samples of one case start."""

    recording: Recording
    variables: Mapping[str, str | None]


@dataclass(frozen=True)
class Played:
    sample: RerunSample
    exchanges: Sequence[Exchange]
    outputs: Mapping[str, str]  # of "The command", and of "The check" if it ran


def play(
    design: RerunDesign,
    shared: Shared,
    start: Start,
    arm: Arm,
    save_bill: Callable[[Bill], None],
    cancelled: Callable[[], bool],
) -> Played:
    """Raises `Halt` if the job must stop. The sample then has only its bill saved, and is run afresh later."""
    agent, upstream, calls = design.agent, shared.relay.upstream, Calls(shared, start.recording, arm, save_bill)
    try:
        with answering(calls.answer) as address:
            given = {**upstream.environment(address, os.environ), **start.variables}
            environment = {name: value for name, value in given.items() if value is not None}

            def run(command: Sequence[str]) -> Ended:
                calls.deadline = time.monotonic() + design.max_seconds + _LAST_CALL_SECONDS
                ended = processes.run(
                    command, environment, design.max_seconds, lambda: bool(calls.stop) or cancelled(), agent.folder
                )
                output = without_keys(ended.output, [environment, dict(calls.headers)])
                return replace(ended, output=without_secrets(output, MASK)[0])

            endings = {"The command": run(upstream.command(address, agent.command))}
            sample = _without_outcome(calls, endings["The command"], design)
            refused = calls.unanswered.bad_request
            for outage in () if sample else calls.unanswered.other_outages():
                calls.notes[f"The provider failed a request to {outage}, and the agent went on without it."] = None
            if sample is None and agent.check_command:
                calls.is_checking, calls.unanswered = True, Unanswered()
                endings["The check"] = run(agent.check_command)
                sample = _without_outcome(calls, endings["The check"], design)
    finally:
        save_bill(bill := calls.close())
    sample = sample or _scored(calls, endings, refused)
    sample.bill, sample.steps, sample.played_back = bill, len(calls.replies), calls.playback.played_back
    sample.input_tokens = sum(reply.input_tokens for _, reply in calls.replies)
    sample.output_tokens = sum(reply.output_tokens for _, reply in calls.replies)
    sample.by_local_model = any(dig(each.response, "model") == local_model.MODEL for each in calls.exchanges)
    sample.differences = calls.playback.differences
    sample.notes = [*calls.notes, *[NOT_EDITED] * (arm == "edited" and bool(sample.steps) and not calls.was_edited)]
    if calls.stop is None:  # or the output would only echo the studio's own refusal
        said = "\n".join(ended.output for ended in endings.values()).strip()
        sample.last_words = said.rpartition("\n")[2].strip()[:_LAST_WORDS_CHARS]
    return Played(sample, calls.exchanges, {name: ended.output for name, ended in endings.items()})


def _without_outcome(calls: Calls, ended: Ended, design: RerunDesign) -> RerunSample | None:
    """The sample, if the way in which the command or the check ended says nothing about the task."""
    who = "The check" if calls.is_checking else "The command"
    if isinstance(calls.stop, Diverged | StudioError):
        return RerunSample("failed", ending=str(calls.stop), diverged=isinstance(calls.stop, Diverged))
    if calls.stop:
        raise calls.stop
    if ended.how == "stopped":
        raise Halt("It was cancelled.")
    if ended.how == "timed out":
        why = " The model had not answered." if calls.is_waiting or calls.unanswered.outage else ""
        ending = f"{who} was ended after {figures.seconds(design.max_seconds)}, its time limit.{why}"
        return RerunSample("failed", ending=ending)
    if error := calls.unanswered.outage or (calls.is_checking and calls.unanswered.bad_request):
        return RerunSample("failed", ending=f"{who} made a model call that got no answer. {error}")
    if ended.status and (outages := calls.unanswered.other_outages(at_the_end=True)):
        return RerunSample("failed", ending=f"{who} {_how(ended)} after the provider failed a request to {outages[0]}.")
    if calls.is_checking:
        return RerunSample("failed", ending="The check could not be run.") if ended.status in _CANNOT_RUN else None
    if not (calls.exchanges or calls.playback.played_back):
        return RerunSample("failed", ending=f"The command {_how(ended)} {_NEVER_CALLED}.")
    if short := calls.playback.unfinished():
        return RerunSample("failed", ending=f"The command {_how(ended)} {short}.", diverged=True)
    return None


def _scored(calls: Calls, endings: Mapping[str, Ended], refused: ProviderError | None) -> RerunSample:
    ending = " ".join(f"{who} {_how(ended)}." for who, ended in endings.items())
    ending += f" The provider refused the agent's last request. {refused}" if refused else ""
    is_met = [*endings.values()][-1].status == 0
    score = Score("met", ending, "task outcome") if is_met else Score("missed", ending)
    sample = RerunSample("done", score, ending)
    messages = [message for api, reply in calls.replies for message in reply.messages(api)]
    made = [call for message in messages for call in message.calls]
    sample.calls, sample.choice = len(made), made[0].name if made else None
    if calls.exchanges and all(exchange.request.get("temperature") == 0 for exchange in calls.exchanges):
        answers = [[call.name, call.arguments] for call in made], [message.text for message in messages]
        sample.repeat_key = digest(to_json([answers, is_met]))
    return sample


def _how(ended: Ended) -> str:
    if ended.status - 128 in signal.valid_signals():
        return f"exited with status {ended.status} ({signal.strsignal(ended.status - 128)})"
    return f"exited with status {ended.status}"
