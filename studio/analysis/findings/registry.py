"""The `@rule` decorator, and the rules that it has registered. Read them through `catalogue.rules`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from uuid import uuid4

from storage.model import SEVERITIES, Finding, Json, Severity, StudioError
from storage.scans import RuleInfo
from studio.analysis.findings.scan import Scan
from studio.analysis.settings import AnalysisSettings

Check = Callable[[Scan], Iterable[Finding]]

_BUILT_IN_PACKAGE = "studio.analysis.findings.rules."


@dataclass(frozen=True)
class Rule:
    info: RuleInfo
    check: Check
    needs_results: bool
    depends_on: Callable[[AnalysisSettings], Json]
    # A notebook's rule can read any variable, so each registration is a new version. None: its file decides.
    registration: str | None

    @cached_property
    def is_built_in(self) -> bool:
        return _is_built_in(self.check)


REGISTERED: dict[str, Rule] = {}


def _is_built_in(check: Check) -> bool:
    return (getattr(check, "__module__", None) or "").startswith(_BUILT_IN_PACKAGE)


def rule(
    id: str,
    *,
    title: str,
    looks_for: str,
    why: str,
    fix: str,
    severity: Severity = "warning",
    needs_results: bool = False,
    depends_on: Callable[[AnalysisSettings], Json] = lambda settings: None,
) -> Callable[[Check], Check]:
    """Registers a function from a `Scan` to findings. Registering an id again replaces it, and runs it again.

    With `needs_results`, a log that has no tool results counts as not checked. The rule also runs again whenever
    `depends_on` gives another value.
    """
    _refuse_built_in(id)
    if severity not in SEVERITIES:
        raise StudioError(f"The rule {id} has the severity {severity!r}. Choose one of: {', '.join(SEVERITIES)}.")

    def register(check: Check) -> Check:
        info = RuleInfo(id, title, severity, looks_for, why, fix)
        REGISTERED[id] = Rule(info, check, needs_results, depends_on, None if _is_built_in(check) else uuid4().hex)
        return check

    return register


def unregister(id: str) -> None:
    _refuse_built_in(id)
    REGISTERED.pop(id, None)


def _refuse_built_in(id: str) -> None:
    if id in REGISTERED and REGISTERED[id].is_built_in:
        raise StudioError(f"{id} is a built-in rule, which cannot be replaced or removed. Use another id.")
