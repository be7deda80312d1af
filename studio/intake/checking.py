"""Findings and suspects straight from files, with no database."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from importers import reading
from importers.files import InputFile
from importers.report import FileReport
from storage.model import Finding, Supplied
from studio.analysis.explain import suspects
from studio.analysis.findings.running import analyse
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings


@dataclass(frozen=True, slots=True)
class Checked:
    file: str
    source_id: str
    findings: list[Finding]
    suspects: list[suspects.Suspect]
    unchecked: dict[str, str]


def check_files(
    files: Iterable[InputFile], supplied: Supplied, settings: AnalysisSettings, ignored: Collection[str] = ()
) -> tuple[list[Checked], list[FileReport]]:
    """One result for each transcript, in file order. Each is judged alone, and its recorded outcome is not a clue."""
    reports: list[FileReport] = []
    results = []
    for found in reading.read(files, reports):
        report, transcript = found.report, found.transcript
        with report.guard(f"transcript {found.position:,}"):
            run = Run(replace(transcript, supplied=supplied.over(transcript.supplied)))
            analysis = analyse(run, settings)
            findings = [finding for finding in analysis.findings if finding.rule not in ignored]
            unchecked = {rule: why for rule, why in analysis.unchecked.items() if rule not in ignored}
            source_id, ranked = transcript.source_id or str(found.position), suspects.rank(run, findings, settings)
            results.append((id(report), found.position, Checked(report.path, source_id, findings, ranked, unchecked)))
    # Runs that span several files are read last.
    order = {id(report): place for place, report in enumerate(reports)}
    return [checked for *_, checked in sorted(results, key=lambda result: (order[result[0]], result[1]))], reports
