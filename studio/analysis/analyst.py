"""Works out the results that a transcript lacks, and keeps those that still hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from importers import wire
from storage import summary
from storage.meter import Counts
from storage.model import Analysis, Costs, Finding, Transcript, digest, to_json
from storage.packing import Packed, pack, unpack
from storage.prepared import Identity, Prepared, stored_text
from storage.scans import Results, ResultSet, RuleInfo, ScannerResult, StoredResults, shared_set
from studio.analysis import versions
from studio.analysis.about import about
from studio.analysis.costs.attribution import counted, measured
from studio.analysis.costs.charges import priced
from studio.analysis.explain import writes
from studio.analysis.findings.catalogue import rules
from studio.analysis.findings.running import priced_in_order, run_rules
from studio.analysis.health.tool_profile import tool_profile
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

_NOT_RUN = "This rule is not registered here, and has not read the transcript as it now is."


@dataclass(frozen=True)
class Analyst:
    """For one project, with its settings and rules as they were when this was made."""

    project: str
    settings: AnalysisSettings
    figures_version: str
    rule_versions: Mapping[str, str]  # of those that this process can run
    rules: Mapping[str, RuleInfo]  # those, and the ones that only other processes have

    @classmethod
    def of(cls, project: str, settings: AnalysisSettings, added: Mapping[str, RuleInfo]) -> "Analyst":
        registered = dict(rules())
        rule_versions = {id: versions.of_rule(rule, settings) for id, rule in registered.items()}
        described = {id: rule.info for id, rule in registered.items()}
        absent = {id: info for id, info in added.items() if id not in registered}
        return cls(project, settings, versions.of_figures(settings), rule_versions, described | absent)

    @cached_property
    def version(self) -> str:
        """Differs if any result would be worked out differently."""
        return digest(to_json([self.figures_version, self.rule_versions]))

    def due(self, done: ResultSet, *, retry: bool) -> list[str]:
        """The rules that have not run in their present version and, with `retry`, those that failed."""
        current = {
            id
            for id, result in done.scanners.items()
            if result.version == self.rule_versions.get(id) and not (retry and result.status == "failed")
        }
        return [id for id in self.rule_versions if id not in current]

    def is_complete(self, done: ResultSet, *, retry: bool) -> bool:
        return done.figures_version == self.figures_version and not self.due(done, retry=retry)

    def complete(self, run: Run, stored: StoredResults | None, counts: Counts | None = None) -> tuple[Results, Costs]:
        """The stored results, with whatever is missing, out of date or failed worked out. `counts` are the run's."""
        done = stored.result_set if stored else ResultSet("", {})
        if stored and stored.costs and done.figures_version == self.figures_version:
            run_costs, figures = stored.costs, None
        else:
            counts = counts or counted(run)
            sizes, meter = measured(run, counts)
            run_costs = priced(sizes, meter, self.settings.prices)
            profile = {**tool_profile(run, run_costs), **writes.profile(run, self.settings)}
            figures = summary.figures(self.project, run.transcript, about(run), run_costs, counts, meter, profile)
        registered = rules()
        due = {id: registered[id] for id in self.due(done, retry=True) if id in registered}
        scanners = dict(done.scanners)
        findings = [finding for finding in stored.findings if finding.rule not in due] if stored else []
        for id, result in run_rules(due, run, run_costs, self.settings).items():
            scanners[id] = ScannerResult(self.rule_versions[id], result.status, result.reason)
            findings += result.findings
        added = [rule.info for rule in due.values() if not rule.is_built_in]
        ordered = priced_in_order(findings, run, run_costs)
        return Results(shared_set(self.figures_version, tuple(scanners.items())), ordered, added, figures), run_costs

    def analysis(self, done: ResultSet, findings: tuple[Finding, ...], run_costs: Costs) -> Analysis:
        unchecked = {}
        for id in self.rules:
            if id not in done.scanners:
                unchecked[id] = _NOT_RUN
            elif done.scanners[id].status != "checked":
                unchecked[id] = done.scanners[id].reason
        return Analysis(run_costs, findings, unchecked)

    def derive(self, transcript: Transcript) -> Results:
        """For a transcript that is new, or has changed."""
        return self.complete(Run(transcript), None)[0]

    def derive_packed(self, work: list[Packed]) -> list[Results]:
        """For another process, to which packed text travels far more cheaply than records."""
        return [self.derive(unpack(packed.text, packed.shared, wire.decode)) for packed in work]

    def prepared(self, identity: Identity, transcript: Transcript) -> Prepared:
        return Prepared(identity, stored_text(transcript, pack(transcript)), self.derive(transcript))
