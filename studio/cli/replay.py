"""Replays, and the options of every command that sends to a model."""

import math
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from storage.model import StudioError
from studio.cli.common import AsJson, Db, Project, open_library, print_json, print_table, say, warn
from studio.jobs.budget import CONCURRENCY, MAX_COST, MAX_SAMPLES, MAX_SECONDS, MAX_STEPS, MAX_TOKENS, Spend
from studio.providers import ReplayApi

if TYPE_CHECKING:
    from studio.library import Library
    from studio.replay.edits.model import Edits
    from studio.replay.experiments.results import Headline
    from studio.replay.playback.expectations import WantedCall
    from studio.replay.playback.live_tools import LiveTools

app = typer.Typer()


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("Give a number.")
    return value


EditsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="What to change, as JSON.")]
ApiName = Annotated[ReplayApi | None, typer.Option(help="[default: the recorded one]")]
BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="A compatible server, or `local` for the small model.")
]
KeyName = Annotated[str | None, typer.Option(metavar="NAME", help="The environment variable that holds the key.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="[default: the recorded one]")]
Timeout = Annotated[float, typer.Option(min=0.01, max=86_400, metavar="SECONDS", callback=finite, help="For one call.")]
MaxCost = Annotated[float, typer.Option(min=0, metavar="USD", callback=finite, help="Stop before spending more.")]
MaxTokens = Annotated[int, typer.Option(min=0, max=10**12, metavar="N", help="The same, for a model with no price.")]
Concurrency = Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Calls at once.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be sent, and send nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Send without asking.")]
Live = Annotated[str | None, typer.Option(metavar="URL|FILE.py", help="Live tools, in place of those in Settings.")]
Allow = Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Approve all calls to this live tool.")]


@app.command()
def replay(
    transcript_id: Annotated[str, typer.Argument(metavar="ID")],
    step: Annotated[str, typer.Option("--from", metavar="N", help="The decision to replay.")],
    edits: EditsFile = None,
    api: ApiName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyName = None,
    model: Model = None,
    samples: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_SAMPLES, metavar="N", help="For each arm. [default: 1, or until a verdict is clear]"
        ),
    ] = None,
    max_steps: Annotated[int, typer.Option(min=1, max=MAX_STEPS, metavar="N", help="Model calls in one sample.")] = 1,
    expect_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Wanted: it calls this tool, or `none`. Repeat it for calls made at once."),
    ] = None,
    expect_arguments: Annotated[
        list[str] | None, typer.Option(metavar="JSON", help="Wanted: that call has these. One for each tool.")
    ] = None,
    expect_no_question: Annotated[
        bool, typer.Option("--expect-no-question", help="Wanted: it asks the user nothing first.")
    ] = False,
    expect_no_finding: Annotated[str | None, typer.Option(metavar="RULE", help="Wanted: no such finding.")] = None,
    expect_rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="Wanted: a model judges it so.")] = None,
    on_miss: Annotated[
        Literal["ask", "stop", "simulate", "live"] | None,
        typer.Option(help="For a call that the recording cannot answer. [default: ask in a terminal, else stop]"),
    ] = None,
    live_tools: Live = None,
    allow: Allow = None,
    max_cost: MaxCost = MAX_COST,
    max_tokens: MaxTokens = MAX_TOKENS,
    max_seconds: Annotated[
        float, typer.Option(min=0, callback=finite, metavar="N", help="Model time in one sample.")
    ] = MAX_SECONDS,
    timeout: Timeout = 300,
    concurrency: Concurrency = CONCURRENCY,
    provider_tools: Annotated[
        bool, typer.Option("--provider-tools", help="Keep tools that the provider runs.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Replay a decision, with an edit beside a fresh control. Repeating an interrupted command finishes it."""
    from studio.cli import replay_output as output
    from studio.providers.endpoints import Endpoint
    from studio.replay.experiments import experiments
    from studio.replay.experiments.design import Design
    from studio.replay.experiments.proposals import propose
    from studio.replay.playback.cases import Case
    from studio.replay.playback.expectations import Expectation

    library = open_library(db)
    opened = library.open(transcript_id)
    decision, project, cap = opened.run.step(step), opened.row.project, Spend(max_cost, max_tokens)
    tools, offered = expect_tool or [], opened.run.setup(decision).by_name
    no_call = tools in (["none"], ["null"]) and tools[0] not in offered
    calls = _wanted_calls([] if no_call else tools, expect_arguments or [])
    expect = Expectation(calls, no_call, expect_no_question, expect_no_finding, expect_rubric)
    stated = expect != Expectation()
    design = Design(
        "replay",
        read_edits(edits),
        Endpoint(api, base_url, api_key_env, model, timeout),
        samples or 1,
        max_steps,
        max_seconds,
        on_miss or ("live" if live_tools else "ask" if sys.stdin.isatty() else "stop"),
        provider_tools,
    )
    design = design.sampled(samples) if stated else design
    case = Case.of(opened, decision, expect if stated else None)
    proposal = propose(library, design, [case], library.analyst(project).settings, cap)
    proposal, resumed = experiments.resuming(proposal, experiments.latest(library, project, proposal))
    if dry_run:
        output.dry_run(proposal, as_json)
        return
    output.ask_to_send(proposal, resumed, yes)
    id = experiments.submit(library, project, proposal, case.name)
    live = _live(library, project, live_tools, allow)
    output.report(library, output.follow(library, id, cap, concurrency, live), as_json)


@app.command("replays")
def list_replays(project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """List the saved replays and experiments, newest first."""
    from storage import replays
    from studio.replay.experiments import experiments
    from studio.replay.experiments.design import RERUN_KINDS

    library = open_library(db)
    rows = replays.experiments(library.db, project)
    headline: Callable[..., Headline] = experiments.headline
    if any(row.kind in RERUN_KINDS for row in rows):
        from studio.replay.rerun import reruns  # slow to load

        headline = reruns.headline
    listed = [{"id": row.id, "kind": row.kind, "label": row.label, **asdict(headline(library, row))} for row in rows]
    if as_json:
        print_json(listed)
    else:
        columns = ("id", "kind", "state", "verdict", "spent", "label")
        print_table(columns, ([each[column] or "-" for column in columns] for each in listed))


@app.command()
def resume(
    replay_id: Annotated[str, typer.Argument(metavar="ID", help="From `studio replays`.")],
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="Also send the samples that failed.")] = False,
    max_cost: Annotated[float | None, typer.Option(min=0, metavar="USD", callback=finite, help="A new cap.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=0, max=10**12, metavar="N", help="A new token cap.")] = None,
    live_tools: Live = None,
    allow: Allow = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=64, metavar="N", help=f"[default: {CONCURRENCY}, or 1 for a rerun]")
    ] = None,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Finish a replay or a rerun that stopped, and show it. Finished samples are not sent again."""
    from studio.cli import replay_output as output
    from studio.replay.experiments import experiments
    from studio.replay.experiments.design import RERUN_KINDS

    library = open_library(db)
    experiment = experiments.load(library, replay_id)
    row = experiment.row
    cap = Spend(row.max_cost if max_cost is None else max_cost, row.max_tokens if max_tokens is None else max_tokens)
    if row.kind in RERUN_KINDS:
        from studio.cli import rerun_output

        rerun = rerun_output.resume(library, row.id, cap, concurrency or 1, retry_errors, yes)
        rerun_output.report(rerun, as_json)
        return
    kept = experiment.count("done") if retry_errors else experiment.finished
    if kept < experiment.planned:
        most, up_to = experiment.most_samples, "Up to " * experiment.design.stops_early
        warn(f"{up_to}{most - kept:,} of {most:,} samples are left, for {row.destination}. Spent: {experiment.bill}.")
        if not retry_errors:
            output.say_if_interrupted(experiment)
        output.confirm(yes)
        live = _live(library, row.project, live_tools, allow)
        experiment = output.follow(library, row.id, cap, concurrency or CONCURRENCY, live, retry_errors)
    output.report(library, experiment, as_json)


@app.command()
def diff(
    replay_id: Annotated[str, typer.Argument(metavar="ID", help="From `studio replays`.")],
    db: Db = None,
    project: Project = "default",
    as_json: AsJson = False,
) -> None:
    """Show the edit of a replay or rerun as the old and new text of each field, for you or a coding agent."""
    from studio.replay import fix
    from studio.replay.rerun import reruns

    library = open_library(db, existing=True)
    found = fix.of_experiment(library, reruns.load_any(library, replay_id))
    if not found.changes:
        raise StudioError(f"{replay_id} changed nothing, so it has no diff.")
    if as_json:
        print_json(asdict(found))
    else:
        say(found.as_markdown().rstrip("\n"))


def read_edits(path: Path | None) -> "Edits":
    from studio.replay.edits.model import Edits

    return Edits.from_file(path) if path else Edits()


def _live(library: "Library", project: str, target: str | None, allowed: list[str] | None) -> "LiveTools | None":
    from studio.replay.playback.live_tools import Source, connect

    sources = [Source("mcp-url" if "://" in target else "python", target)] if target else []
    return connect(library.db, project, sources, allowed or ())


def _wanted_calls(tools: list[str], arguments: list[str]) -> tuple["WantedCall", ...]:
    from studio.replay.edits.model import read_json
    from studio.replay.playback.expectations import WantedCall

    if arguments and len(arguments) != len(tools):
        raise typer.BadParameter("--expect-arguments goes with --expect-tool: one for each, in order, and {} for any.")
    values = [read_json(text) for text in arguments] or [{}] * len(tools)
    return tuple(WantedCall(tool, None if value == {} else value) for tool, value in zip(tools, values, strict=True))
