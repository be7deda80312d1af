"""Finds what there is to lint in tool lists, request bodies and transcripts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from importers import containers, reading
from importers.files import InputFile
from importers.report import FileReport
from importers.values import as_dict
from importers.wire import WIRES
from storage.model import SEVERITIES, Api, JsonObject, Supplied, ToolSpec
from studio.analysis.lint.observed import Evidence
from studio.analysis.lint.running import lint
from studio.analysis.lint.subject import LintFinding
from studio.analysis.run import Run


@dataclass(frozen=True, eq=False)
class Target:
    """Tools that are offered together, with what is known of the request that offers them."""

    tools: tuple[ToolSpec, ...]
    system: str | None = None
    api: Api | None = None
    request: JsonObject = field(default_factory=dict)
    accepted: bool = False  # a server answered this request

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(tool.version for tool in self.tools)


def targets_in(run: Run) -> Iterator[Target]:
    for setup, decision in {run.setup(decision): decision for decision in run.transcript.decisions}.items():
        if setup.tools:
            api = None if setup.tools_supplied else decision.api
            accepted = decision.error is None and bool(decision.recorded or decision.usage)
            request = {"model": run.model(decision), **decision.request}
            yield Target(setup.tools, run.system_prompt(decision), api, request, accepted)


def lint_all(targets: Iterable[Target], evidence: Evidence, *, defaults: bool = False) -> list[LintFinding]:
    """A finding that several tool lists share is given once."""
    found: dict[LintFinding, None] = {}
    for target in targets:
        for finding in lint(target.tools, target.system, target.api, target.request, evidence, defaults=defaults):
            if target.accepted and finding.rule == "provider-mismatch":
                message = f"{finding.message} The server in the log accepted it."
                finding = replace(finding, severity="note", message=message)
            found[finding] = None
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def read_targets(
    files: Sequence[InputFile],
    supplied: Supplied,
    reports: list[FileReport],
    from_code: Iterable[tuple[ToolSpec, ...]] = (),
) -> tuple[list[Target], Evidence]:
    """Tool lists are linted if there are any, in files or `from_code`, and otherwise the tools in the transcripts."""
    evidence, logged, last_system = Evidence(), {}, None
    for found in reading.read(files, reports):
        run = Run(replace(found.transcript, supplied=supplied.over(found.transcript.supplied)))
        logged.update({target.key: target for target in targets_in(run)})
        if run.decisions:
            evidence.add(found.transcript.source_id or str(found.position), run)
            last_system = run.system_prompt(run.decisions[-1])
    by_name = {file.name: file for file in files}
    listed = [_listed(report, by_name.get(report.path), last_system) for report in reports if report.tools]
    listed += [Target(tools, last_system) for tools in from_code]
    targets = listed or list(logged.values()) or ([Target(supplied.tools, last_system)] if supplied.tools else [])
    return [replace(target, system=supplied.system or target.system) for target in targets], evidence


def _listed(report: FileReport, file: InputFile | None, system: str | None) -> Target:
    """A file with no messages may still be most of a request."""
    request: JsonObject = {}
    if file and not report.problems:
        with file.open() as stream:
            request = as_dict(next(containers.records(stream, report)).value)
    stated = next(filter(None, (api.system(request) for api in WIRES.values())), None)
    return Target(tuple(report.tools), stated or system, request=request)
