"""What the analysis of a transcript gives, as records. `results.py` stores them.

A scanner is anything that reads one transcript and reports on it, such as a rule.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from storage.model import Costs, Finding, Severity, digest
from storage.profile import ToolProfile

# "unchecked": the log lacks something that the scanner needs. "failed": the scanner raised, and is tried again.
Status: TypeAlias = Literal["checked", "unchecked", "failed"]


@dataclass(frozen=True, slots=True)
class RuleInfo:
    """What a page says about a rule."""

    id: str
    title: str
    severity: Severity  # the usual one; a finding can be graver or milder
    looks_for: str
    why: str
    fix: str


class ScannerResult(NamedTuple):
    version: str
    status: Status
    reason: str  # why it is unchecked or failed, for display only


@dataclass(frozen=True)
class ResultSet:
    """Which scanners have read a transcript, and how each did. Most transcripts of a project share one."""

    figures_version: str  # of the code and prices behind its costs and its other figures
    scanners: Mapping[str, ScannerResult]

    @cached_property
    def text(self) -> str:
        return json.dumps([self.figures_version, self.scanners], sort_keys=True, separators=(",", ":"))

    @cached_property
    def key(self) -> int:
        """Differs after any scanner's version or status has changed."""
        return int(digest(self.text)[:12], 16)

    @property
    def has_failure(self) -> bool:
        return any(result.status == "failed" for result in self.scanners.values())

    @classmethod
    def parse(cls, text: str) -> "ResultSet":
        figures_version, scanners = json.loads(text)
        return cls(figures_version, {name: ScannerResult(*values) for name, values in scanners.items()})


@lru_cache(maxsize=256)
def shared_set(figures_version: str, scanners: tuple[tuple[str, ScannerResult], ...]) -> ResultSet:
    """One object for equal sets, so that its text and key are worked out, and sent between processes, once."""
    return ResultSet(figures_version, dict(scanners))


@dataclass(frozen=True, slots=True)
class Figures:
    """What is counted and priced in a transcript."""

    summary: dict[str, Any]  # columns of `TranscriptRow`
    costs: bytes
    responses: list[dict[str, Any]]  # rows of `ResponseRow`, lacking only the transcript's `pk`
    profile: ToolProfile


@dataclass(frozen=True, slots=True)
class Results:
    """Ready to be stored."""

    result_set: ResultSet
    findings: tuple[Finding, ...]  # of every scanner in the set, in timeline order
    added_rules: Sequence[RuleInfo]  # the user's own rules that have just run
    figures: Figures | None  # None where the stored ones still hold


@dataclass(frozen=True, slots=True)
class StoredResults:
    """Those of one revision of a transcript."""

    result_set: ResultSet
    findings: tuple[Finding, ...]
    costs: Costs | None  # None if they are missing or damaged
