"""The commands that gate a change: `test`, `suite` to build one, and `shadow`."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from storage.model import JsonObject, StudioError, Supplied, ToolSpec
from studio.cli.common import (
    AsJson,
    Db,
    McpCommand,
    McpToken,
    McpVariables,
    Project,
    WithCommand,
    open_library,
    print_json,
    print_table,
    say,
    warn,
    write_file,
)
from studio.cli.replay import (
    ApiName,
    BaseUrl,
    Concurrency,
    DryRun,
    EditsFile,
    KeyName,
    MaxCost,
    MaxTokens,
    Model,
    Timeout,
    Yes,
    finite,
    read_edits,
)
from studio.intake.supplying import read_supplied
from studio.jobs.budget import CONCURRENCY, MAX_COST, MAX_SAMPLES, MAX_STEPS, MAX_TOKENS, Spend
from studio.text import figures

if TYPE_CHECKING:
    from studio.replay.suites.current import Current

app = typer.Typer()

_STARTS_OVER = "Another run sends every case again; only a run with --save can go on where it stopped."


@app.command("test", cls=WithCommand)
def test_suite(
    context: typer.Context,
    suite: Annotated[Path, typer.Argument(metavar="SUITE", help="Labelled requests, as JSON Lines or CSV.")],
    edits: EditsFile = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE|URL", help="Your current tools, in JSON, Python or an MCP server. One for each agent."
        ),
    ] = None,
    mcp_command: McpCommand = None,
    mcp_env: McpVariables = None,
    token_env: McpToken = None,
    system: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A system prompt, in place of the suite's.")
    ] = None,
    min_accuracy: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", callback=finite, help="Fail below this.")
    ] = 0,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit report.")] = None,
    api: ApiName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyName = None,
    model: Model = None,
    samples: Annotated[int, typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="For each case.")] = 1,
    max_cost: MaxCost = MAX_COST,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = 300,
    concurrency: Concurrency = CONCURRENCY,
    save: Annotated[bool, typer.Option("--save", help="Keep the run in the database, for the chart.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Test what a model does first. It needs no database.

    COMMAND, if given, starts your agent. The cases then use the tools and prompt of its first request.
    """
    from studio.cli import replay_output as output
    from studio.providers.endpoints import Endpoint, is_loopback
    from studio.providers.registry import only_api_of
    from studio.replay.experiments import experiments
    from studio.replay.experiments.design import Design
    from studio.replay.experiments.proposals import propose
    from studio.replay.suites import suites, tool_sources
    from studio.replay.suites.scores import Scores

    command = context.meta["command"]
    if command and system:
        raise typer.BadParameter("The command gives the system prompt. Leave out --system, or the command.")
    files = [tool_sources.read(place, token_env) for place in tools or ()]
    files += [tool_sources.started_by(mcp_command, mcp_env or (), token_env)] if mcp_command else []
    now = _current_suite(suite, files, system, command)
    output.say_if_frozen(now.frozen, len(now.lines))
    for note in now.notes:
        warn(note)
    models = {model} if model else {line.get("model") for line in now.lines if command}
    if len(models) == 1 and (only := models.pop()) and not (api or base_url):
        api = only_api_of(only)
    endpoint, cap = Endpoint(api, base_url, api_key_env, model, timeout), Spend(max_cost, max_tokens)
    design = Design("test", read_edits(edits), endpoint, samples)
    proposal = propose(None, design, [*map(suites.case_of, now.lines)], cap=cap)
    saved = open_library(db) if save else None
    earlier = experiments.latest(saved, project, proposal) if saved else None
    proposal, resumed = experiments.resuming(proposal, earlier)
    if dry_run:
        output.dry_run(proposal, as_json)
        return
    output.ask_to_send(proposal, resumed, yes or (endpoint.key_variable is None and is_loopback(endpoint.host)))
    if junit:
        write_file(junit, [])  # before anything is paid for
    with TemporaryDirectory() as folder:
        library = saved or open_library(Path(folder, "test.db"))
        with closing(library.db):
            id = experiments.submit(library, project, proposal, suite.stem)
            results = output.follow(library, id, cap, concurrency, None)
    scores = Scores(results)
    if junit:
        write_file(junit, [scores.junit(suite.stem)])
    if as_json:
        facts = {"changes": [*now.notes, *proposal.changes_in_words], "version": proposal.version, "frozen": now.frozen}
        print_json(scores.to_json() | facts)
    else:
        output.scores(scores)
    if scores.unanswered:
        rest = "Repeat the command to send the rest." if save else _STARTS_OVER
        why = f"{results.why_stopped} {rest}" if results.unsent else next(iter(results.errors))
        raise StudioError(f"{scores.unanswered:,} of {len(scores.scores):,} got no answer. {why}")
    if (scores.accuracy or 0) < min_accuracy:
        raise StudioError(f"The accuracy of {scores.accuracy:.1%} is below the threshold of {min_accuracy:.1%}.")


def _current_suite(
    suite: Path, files: list[tuple[ToolSpec, ...]], system: Path | None, command: tuple[str, ...]
) -> "Current":
    from importers.files import from_paths
    from studio.analysis.run import Run
    from studio.replay.suites import current, suites

    def start_agent(line: JsonObject) -> Run:
        from studio.replay.suites.first_request import first_request

        warn(f"Starting the agent for {line['name']}, to read its first request.")
        return first_request(command, line)

    if suite.is_dir():
        raise StudioError(f"{suite} is a folder. Name one suite file.")
    supplied = Supplied(tuple(tool for file in files for tool in file))
    lines = suites.read(next(from_paths([suite])), supplied, tools_follow=bool(command))
    return current.applied(lines, files, read_supplied(None, system).system, start_agent if command else None)


@app.command("suite")
def build_suite(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The suite to write, as JSON Lines.")],
    source: Annotated[
        Literal["passing", "hard-cases"],
        typer.Option("--from", help="Runs that passed, as they were or with the five hard cases staged."),
    ] = "passing",
    limit: Annotated[int, typer.Option(min=1, max=5000, metavar="N", help="At most this many cases.")] = 50,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only decisions that called this tool.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Build a suite from runs that passed. It sends nothing."""
    from studio.replay.suites import building, suites

    if file.exists() and not force:
        raise StudioError(f"{file} exists. Choose another name, or add --force to replace it.")
    build = building.from_passing_runs if source == "passing" else building.from_hard_cases
    built = build(open_library(db, existing=True), project, limit, tool)
    write_file(file, [suites.to_file(each.line for each in built)])
    kinds = building.kinds_of(built)
    if as_json:
        print_json({"path": str(file), "cases": len(built), "kinds": kinds})
    else:
        print_table(["wanted tool" if source == "passing" else "hard case", "cases"], kinds.items())
        say(f"Wrote {figures.count(len(built), 'case')} to {file}. They hold the text of your transcripts.")


@app.command()
def shadow(
    edits: EditsFile = None,
    conversations: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many of the latest.")] = 100,
    max_invalid_rate: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", callback=finite, help="Fail above this share of invalid calls.")
    ] = 1,
    api: ApiName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyName = None,
    model: Model = None,
    samples: Annotated[int, typer.Option(min=1, max=MAX_SAMPLES, metavar="N", help="For each conversation.")] = 1,
    max_steps: Annotated[int, typer.Option(min=1, max=MAX_STEPS, metavar="N", help="Model calls in one sample.")] = 30,
    max_cost: MaxCost = MAX_COST,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = 300,
    concurrency: Concurrency = CONCURRENCY,
    dry_run: DryRun = False,
    yes: Yes = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Replay the latest conversations from their start, with recorded results, and count the invalid calls."""
    from studio.cli import replay_output as output
    from studio.providers.endpoints import Endpoint
    from studio.replay.experiments import experiments, selection
    from studio.replay.experiments.design import Design
    from studio.replay.experiments.proposals import propose

    library, cap = open_library(db, existing=True), Spend(max_cost, max_tokens)
    endpoint = Endpoint(api, base_url, api_key_env, model, timeout)
    design = Design("shadow", read_edits(edits), endpoint, samples, max_steps, on_miss="stop")
    if not (cases := selection.shadow(library, project, conversations)):
        raise StudioError(f"The project {project} has no conversations. Check --project, or import some.")
    proposal = propose(library, design, cases, library.analyst(project).settings, cap)
    proposal, resumed = experiments.resuming(proposal, experiments.latest(library, project, proposal))
    if dry_run:
        output.dry_run(proposal, as_json)
        return
    output.ask_to_send(proposal, resumed, yes)
    id = experiments.submit(library, project, proposal, "The latest conversations")
    experiment = output.follow(library, id, cap, concurrency, None)
    output.report(library, experiment, as_json)
    if failed := experiment.count("failed"):
        raise StudioError(f"{failed:,} of {experiment.planned:,} samples got no answer.")
    last = experiment.arms[design.arms[-1]]
    if max_invalid_rate < 1 and not last.calls:
        raise StudioError("The model called no tool, so there is no rate of invalid calls to hold to the limit.")
    if last.invalid_rate > max_invalid_rate:
        raise StudioError(
            f"{last.invalid_rate:.1%} of the calls are invalid, above the limit of {max_invalid_rate:.1%}."
        )
