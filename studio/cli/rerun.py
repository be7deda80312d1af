"""Running the user's own agent again."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import StudioError
from studio.cli import option_groups
from studio.cli.common import AsJson, Db, Project, WithCommand, open_library, write_file
from studio.cli.record import Gateway, UpstreamUrl, check_upstream
from studio.cli.replay import EditsFile, MaxCost, MaxTokens, Yes, finite, read_edits
from studio.jobs.budget import MAX_COST, MAX_SAMPLES, MAX_SECONDS, MAX_TOKENS, Spend

if TYPE_CHECKING:
    from studio.replay.rerun.agent import Agent

app = typer.Typer()

Check = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run after the agent. Its exit status is then the outcome.")
]
TimeLimit = Annotated[
    float, typer.Option(min=0.01, max=86_400, metavar="SECONDS", callback=finite, help="For one run of the command.")
]
AtOnce = Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Samples at once. They share your tools' state.")]


@dataclass(frozen=True)
class How:
    """The options of both commands."""

    context: typer.Context
    upstream: UpstreamUrl
    check: Check = None
    max_cost: MaxCost = MAX_COST
    max_tokens: MaxTokens = MAX_TOKENS
    timeout: TimeLimit = MAX_SECONDS
    concurrency: AtOnce = 1
    api: Gateway = None
    yes: Yes = False
    project: Project = "default"
    db: Db = None
    as_json: AsJson = False

    @property
    def cap(self) -> Spend:
        return Spend(self.max_cost, self.max_tokens)

    def agent(self) -> "Agent":
        from studio.replay.rerun.agent import Agent

        if not (command := self.context.meta["command"]):
            raise typer.BadParameter("Give the command that runs your agent after --, such as: -- python agent.py")
        check_upstream(self.upstream, self.api)
        return Agent(command, self.upstream.strip(), str(Path.cwd()), self.check, self.api)


def _with_how(command: option_groups.Command) -> option_groups.Command:
    options = [*inspect.signature(How).parameters.values()]
    return option_groups.replacing(command, "how", options, lambda values, _: How(**values))


@app.command(cls=WithCommand)
@_with_how
def rerun(
    how: How,
    transcript_ids: Annotated[list[str], typer.Argument(metavar="ID")],
    step: Annotated[
        str, typer.Option("--from", metavar="N", help="The first decision that the model makes anew.")
    ] = "1",
    edits: EditsFile = None,
    samples: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="For each arm. [default: until the verdict is clear]"),
    ] = None,
    min_pass_rate: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", callback=finite, help="Fail below this.")
    ] = 0,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit report.")] = None,
) -> None:
    """Run your agent again from a decision, with an edit beside a control. Its tools really run."""
    from studio.cli import rerun_output as output
    from studio.replay.rerun import proposal
    from studio.replay.rerun.records import RerunDesign

    agent, library = how.agent(), open_library(how.db, existing=True)
    forks = []
    for opened in {each.row.id: each for each in map(library.open, transcript_ids)}.values():
        try:
            forks.append((opened, opened.run.step(step)))
        except StudioError as error:
            raise StudioError(f"{opened.row.id}: {error}") from None
    design = RerunDesign("rerun", read_edits(edits), max_seconds=how.timeout, agent=agent)
    design = design.sampled_on(len(forks), samples, gated=bool(min_pass_rate or junit))
    proposed = proposal.rerun(library, design, forks, how.cap)
    output.ask_to_run(library, proposed, how.yes)
    if junit:
        write_file(junit, [])  # before anything is paid for
    results = output.run(library, proposed, how.concurrency)
    if junit:
        write_file(junit, [results.junit()])
    output.report(results, how.as_json)
    if results.pass_rate < min_pass_rate:
        raise StudioError(f"The pass rate of {results.pass_rate:.1%} is below the threshold of {min_pass_rate:.1%}.")


@app.command(cls=WithCommand)
@_with_how
def bisect(
    how: How,
    transcript_id: Annotated[str, typer.Argument(metavar="ID")],
    samples: Annotated[
        int | None, typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="From one decision at a time. [default: 4]")
    ] = None,
    max_samples: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="In all. [default: 200, or 20 times --samples]")
    ] = None,
) -> None:
    """Find the decision that lost a run, by running your agent again from several. Its tools really run."""
    from studio.cli import rerun_output as output
    from studio.replay.rerun import proposal
    from studio.replay.rerun.bisecting import BATCH, most_samples
    from studio.replay.rerun.records import RerunDesign

    agent, library = how.agent(), open_library(how.db, existing=True)
    batch = samples or BATCH
    most = max_samples or most_samples(batch)
    design = RerunDesign("bisect", samples=batch, max_seconds=how.timeout, agent=agent, max_samples=most)
    proposed = proposal.bisect(library, design, library.open(transcript_id), how.cap)
    output.ask_to_run(library, proposed, how.yes)
    output.report(output.run(library, proposed, how.concurrency), how.as_json)
