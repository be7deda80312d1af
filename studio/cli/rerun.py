"""Running the user's own agent again."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import StudioError
from studio.cli.common import AsJson, Db, Project, WithCommand, open_library, write_file
from studio.cli.replay import EditsFile, MaxCost, MaxTokens, Yes, finite, read_edits
from studio.jobs.budget import MAX_COST, MAX_SAMPLES, MAX_SECONDS, MAX_TOKENS, Spend
from studio.providers.vendors import VendorName

if TYPE_CHECKING:
    from studio.replay.rerun.agent import Agent

app = typer.Typer()

Upstream = Annotated[str, typer.Option(metavar="URL", help="The API's base URL, such as https://api.openai.com/v1.")]
Gateway = Annotated[VendorName | None, typer.Option(help="The API that a gateway serves.")]
Check = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run after the agent. Its exit status is then the outcome.")
]
TimeLimit = Annotated[
    float, typer.Option(min=0.01, max=86_400, metavar="SECONDS", callback=finite, help="For one run of the command.")
]
AtOnce = Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Samples at once. They share your tools' state.")]


@app.command(cls=WithCommand)
def rerun(
    context: typer.Context,
    transcript_ids: Annotated[list[str], typer.Argument(metavar="ID")],
    upstream: Upstream,
    step: Annotated[
        str, typer.Option("--from", metavar="N", help="The first decision that the model makes anew.")
    ] = "1",
    edits: EditsFile = None,
    samples: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="For each arm. [default: 10, or 3 for each of several]"),
    ] = None,
    check: Check = None,
    min_pass_rate: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", callback=finite, help="Fail below this.")
    ] = 0,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit report.")] = None,
    max_cost: MaxCost = MAX_COST,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: TimeLimit = MAX_SECONDS,
    concurrency: AtOnce = 1,
    api: Gateway = None,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Run your agent again from a decision, with an edit beside a control. Its tools really run."""
    from studio.cli import rerun_output as output
    from studio.replay.rerun import proposal
    from studio.replay.rerun.records import SAMPLES, SAMPLES_OF_SEVERAL, RerunDesign

    agent, library = _agent(context, upstream, check, api), open_library(db, existing=True)
    forks = []
    for opened in {each.row.id: each for each in map(library.open, transcript_ids)}.values():
        try:
            forks.append((opened, opened.run.step(step)))
        except StudioError as error:
            raise StudioError(f"{opened.row.id}: {error}") from None
    samples = samples or (SAMPLES if len(forks) == 1 else SAMPLES_OF_SEVERAL)
    design = RerunDesign("rerun", read_edits(edits), samples=samples, max_seconds=timeout, agent=agent)
    proposed = proposal.rerun(library, design, forks, Spend(max_cost, max_tokens))
    output.ask_to_run(library, proposed, yes)
    if junit:
        write_file(junit, b"")  # before anything is paid for
    results = output.run(library, proposed, concurrency)
    if junit:
        write_file(junit, results.junit())
    output.report(results, as_json)
    if results.pass_rate < min_pass_rate:
        raise StudioError(f"The pass rate of {results.pass_rate:.1%} is below the threshold of {min_pass_rate:.1%}.")


@app.command(cls=WithCommand)
def bisect(
    context: typer.Context,
    transcript_id: Annotated[str, typer.Argument(metavar="ID")],
    upstream: Upstream,
    samples: Annotated[
        int | None, typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="From one decision at a time. [default: 4]")
    ] = None,
    max_samples: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="In all. [default: 200, or 20 times --samples]")
    ] = None,
    check: Check = None,
    max_cost: MaxCost = MAX_COST,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: TimeLimit = MAX_SECONDS,
    concurrency: AtOnce = 1,
    api: Gateway = None,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Find the decision that lost a run, by running your agent again from several. Its tools really run."""
    from studio.cli import rerun_output as output
    from studio.replay.rerun import proposal
    from studio.replay.rerun.bisecting import BATCH, most_samples
    from studio.replay.rerun.records import RerunDesign

    agent, library = _agent(context, upstream, check, api), open_library(db, existing=True)
    batch = samples or BATCH
    most = max_samples or most_samples(batch)
    design = RerunDesign("bisect", samples=batch, max_seconds=timeout, agent=agent, max_samples=most)
    proposed = proposal.bisect(library, design, library.open(transcript_id), Spend(max_cost, max_tokens))
    output.ask_to_run(library, proposed, yes)
    output.report(output.run(library, proposed, concurrency), as_json)


def _agent(context: typer.Context, upstream: str, check: str | None, api: VendorName | None) -> "Agent":
    from studio.loopback.upstream import Upstream as Target
    from studio.replay.rerun.agent import Agent

    if not context.meta["command"]:
        raise typer.BadParameter("Give the command that runs your agent after --, such as: -- python agent.py")
    try:
        Target.at(upstream, api)
    except StudioError as error:
        raise typer.BadParameter(str(error)) from None
    return Agent(context.meta["command"], upstream.strip(), str(Path.cwd()), check, api)
