"""How the replay commands ask, wait and report."""

import sys
import time
from collections.abc import Callable

import typer

from storage import replays
from storage.model import StudioError
from studio.cli.common import print_json, print_table, printable, say, warn
from studio.jobs import locks
from studio.jobs.background import Task
from studio.jobs.budget import Spend
from studio.library import Library
from studio.replay.experiments import experiments, selection
from studio.replay.experiments.proposals import Proposal
from studio.replay.experiments.results import Experiment
from studio.replay.experiments.verdicts import ArmResults
from studio.replay.playback.entries import Result
from studio.replay.playback.live_tools import LiveTools
from studio.replay.playback.samples import Arm, Order
from studio.replay.suites.scores import Scores
from studio.text import figures

_Load = Callable[[Library, str], Experiment]
_POLL_SECONDS = 0.1
_LISTED_MISSES = 2
_REMEDY = "Add the command that starts that agent, after --, or give its tools with --tools."


def say_if_resumed(earlier: Experiment | None) -> None:
    if earlier and earlier.finished:
        warn(f"Resuming {earlier.row.id}: its finished samples ({earlier.finished}) are not sent again.")
    if earlier:
        say_if_interrupted(earlier)


def say_if_interrupted(experiment: Experiment) -> None:
    if experiment.interrupted:
        warn(
            f"{figures.count(experiment.interrupted, 'call')} in flight when it stopped may have been billed, and will "
            f"count as errors. To pay for them again: studio resume {experiment.row.id} --retry-errors"
        )


def say_if_frozen(frozen: int, cases: int) -> None:
    if frozen:
        which = "The cases use" if frozen == cases else f"{frozen:,} of the {cases:,} cases, from another agent, use"
        warn(f"{which} the definitions saved in the suite, and so say nothing of your code. {_REMEDY}")


def describe(proposal: Proposal) -> None:
    warn("\n  ".join([proposal.sentence, *proposal.changes_in_words]))
    for warning in proposal.warnings:
        warn(f"Warning: {warning}")


def dry_run(proposal: Proposal, as_json: bool) -> None:
    estimate, arms = proposal.estimate, proposal.design.arms
    if not as_json:
        describe(proposal)
        say("Nothing was sent. Add --json to see the requests.")
        return
    print_json(
        {
            "requests": [each.request(arm) for each in proposal.cases for arm in arms],
            "headers": [dict(each.plan.headers) for each in proposal.cases for _ in arms],
            "changes": proposal.changes_in_words,
            "warnings": proposal.warnings,
            "estimated_cost_usd": None if estimate.tokens else estimate.usd,
            "samples": proposal.samples,
            "destination": proposal.destination,
        }
    )


def confirm(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise StudioError("Nothing was sent, as there is no terminal to ask on. Add --yes to send, or --dry-run.")
    if not typer.confirm("Send?", err=True):
        raise StudioError("Nothing was sent.")


def ask_to_send(proposal: Proposal, resumed: Experiment | None, yes: bool) -> None:
    proposal.check_keys()
    describe(proposal)
    say_if_resumed(resumed)
    confirm(yes)


def follow(
    library: Library, id: str, cap: Spend | None, concurrency: int, live: LiveTools | None, retry_errors: bool = False
) -> Experiment:
    """Runs it to its end, asking about each call that the recording cannot answer."""
    while True:
        worker = experiments.start(library, id, cap, retry_errors=retry_errors, concurrency=concurrency, live=live)
        wait_for(library, id, worker)
        experiment, retry_errors = experiments.load(library, id), False
        if experiment.state != "waiting" or not sys.stdin.isatty():
            return experiment
        for keys in experiment.questions():
            entry = _asked(library, experiment, keys[0], len(keys))
            experiments.answer(library, experiment, keys, entry)


def wait_for(library: Library, id: str, worker: Task | None, load: _Load = experiments.load) -> None:
    try:
        _wait(library, id, load)
    except KeyboardInterrupt:
        warn("Stopping once the calls in flight are saved. Press Ctrl+C again to lose them.")
        experiments.cancel(library, id)
        _wait(library, id, load)
    if worker:
        worker.join()  # it may still be closing a live server


def _wait(library: Library, id: str, load: _Load) -> None:
    while locks.is_claimed(library.db.path, id):
        if sys.stderr.isatty():
            now = load(library, id)
            print(f"{now.progress}, {now.bill}\033[K\r", end="", file=sys.stderr)
        time.sleep(_POLL_SECONDS)
    if sys.stderr.isatty():
        print("\033[K", end="", file=sys.stderr, flush=True)


def _asked(library: Library, experiment: Experiment, key: replays.SampleKey, waiting: int) -> Result | Order:
    sample = experiment.samples[key]
    assert sample.question
    tool, arguments = sample.question.tool, sample.question.arguments
    warn(f"Waiting in {figures.count(waiting, 'sample')}: {tool}({arguments})\n{sample.ending}")
    menu = "[t]ype a result, [b]orrow one, [s]imulate it, call the [l]ive tool (it may change real data), or [e]nd here"
    while True:
        choice = typer.prompt(menu, err=True).strip().lower()[:1]
        if choice == "t":
            return Result(typer.prompt("Result", err=True), "typed")
        if choice in ("s", "l", "e"):
            return "simulate" if choice == "s" else "live" if choice == "l" else "stop"
        if choice == "b":
            found = selection.borrowable(library, experiment.row.project, experiment.cases[key[0]], tool, arguments)
            for number, each in enumerate(found, 1):
                warn(" ".join(f"{number}. {each.arguments[:70]} -> {each.result.text[:90]}".split()))
            if 0 < (number := typer.prompt("Which (0 for none)", type=int, err=True)) <= len(found):
                return Result.borrowed(found[number - 1])


def report(library: Library, experiment: Experiment, as_json: bool) -> None:
    row, branches = experiment.row, replays.branches(library.db, experiment.row.id)
    runs = [
        {"arm": key[1], "state": s.state, "met": s.met, "answer": s.answer, "steps": s.steps, "ending": s.ending}
        | {"branch": branches.get(key), "outcome": s.score and s.score.outcome, "reason": s.score and s.score.reason}
        for key, s in sorted(experiment.samples.items())
    ]
    shadow = experiment.design.kind == "shadow"
    if as_json:
        document = experiment.to_json()
        for arm, results in experiment.arms.items() if shadow else ():
            document["arms"][arm] |= {"invalid_argument_rate": results.invalid_rate, "on_path": _on_path(results)}
        print_json(document | {"id": row.id, "runs": runs})
    else:
        (_shadow_table if shadow else _outcome_table)(experiment)
        if judgement := experiment.judgement:
            say(f"{judgement.verdict.capitalize()}. {judgement.sentence}")
        say(f"Spent {experiment.bill}. Saved as {experiment.row.id}.")
        if judgement and judgement.verdict == "better":
            say(f"For the change to make in your code: studio diff {row.id}")
        for run in runs if experiment.design.samples == 1 and len(experiment.cases) == 1 else ():
            say(f"{run['arm']}: {run['answer']}")
            if run["branch"]:
                say(f"  {run['ending']} See its steps with: studio show {run['branch']}")
            elif run["state"] == "done" and run["ending"]:
                say(f"  {run['ending']}")
    for error, number in experiment.errors.items():
        warn(f"{figures.count(number, 'sample')} failed: {error}")
    if experiment.errors and experiment.state == "done":
        warn(f"To send those again: studio resume {row.id} --retry-errors")
    if experiment.deletion_note:
        warn(experiment.deletion_note)
    if experiment.state == "stopped":
        warn(f"{experiment.why_stopped} To send the rest: studio resume {row.id} [--max-cost USD] [--max-tokens N]")
    elif experiment.state == "waiting":
        warn(f"It waits for a tool result. Give one on the Replays page, or in a terminal with: studio resume {row.id}")
        if experiment.design.on_miss == "live":
            warn("To approve all the calls to a live tool beforehand, start the replay with --allow TOOL.")
    if experiment.state != "done" or not all(results.samples for results in experiment.arms.values()):
        raise typer.Exit(1)


def _outcome_table(experiment: Experiment) -> None:
    def line(arm: Arm) -> list[object]:
        results = experiment.arms[arm]
        chose = ", ".join(f"{name} ×{number}" for name, number in results.choices.most_common())
        met = (
            f"{results.met} ({results.interval[0]:.0%} to {results.interval[1]:.0%})"
            if experiment.has_expectation
            else "-"
        )
        return [arm, results.samples, met, results.unproven, results.errors, results.invalid_calls, chose]

    print_table(
        ["arm", "answers", "met (95% interval)", "unproven", "errors", "invalid calls", "chose"],
        map(line, experiment.arms),
    )
    for arm, results in experiment.arms.items():
        for reason, number in results.misses.most_common(_LISTED_MISSES):
            say(f"{arm} missed ×{number}: {reason}")


def _on_path(results: ArmResults) -> int:
    return sum(sample.on_path for sample in results.done)


def _shadow_table(experiment: Experiment) -> None:
    def line(arm: Arm) -> list[object]:
        results = experiment.arms[arm]
        invalid = f"{results.invalid_rate:.1%} ({results.invalid_calls} of {results.calls})"
        return [arm, results.samples, _on_path(results), results.errors, invalid]

    print_table(["arm", "answers", "on the recorded path", "errors", "invalid calls"], map(line, experiment.arms))


def scores(scored: Scores) -> None:
    results, matrix = scored.totals, scored.confusion
    for score in scored.scores:
        if not score.passed:
            what = score.error or f"{score.reason} It answered: {score.answer}"
            say(f"{'ERROR' if score.error else 'FAIL '} {score.name}: {what}")
    if scored.accuracy is None:
        return
    names = sorted({*matrix, *(chosen for row in matrix.values() for chosen in row)})
    rows = ([expected, *(matrix[expected].get(name, "·") for name in names)] for expected in sorted(matrix))
    if matrix:
        print_table(["expected \\ chosen", *map(printable, names)], rows)
    low, high = results.interval
    say(f"Accuracy {scored.accuracy:.1%} ({results.met} of {results.samples}; 95% interval {low:.0%} to {high:.0%}).")
    say(
        f"Invalid arguments {results.invalid_rate:.1%} "
        f"({results.invalid_calls} of {figures.count(results.calls, 'call')})."
    )
