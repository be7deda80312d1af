"""Versions of rules and figures. They are hashes of code and settings, so nobody has to remember to raise one."""

import inspect
import json
from dataclasses import astuple
from functools import cache
from pathlib import Path

from importers import wire, written
from storage import meter, model, profile, responses, scans, stored_costs, summary
from storage.model import digest, to_json
from studio.analysis.costs import prices
from studio.analysis.findings.registry import Check, Rule
from studio.analysis.settings import AnalysisSettings

_ANALYSIS = Path(__file__).parent


def _hash(*values: object) -> str:
    return digest(to_json(values))[:12]


@cache
def _code_in(*folders: str) -> str:
    """These folders of the analysis, and the code that every part of it reads a run with."""
    paths = [
        *_ANALYSIS.glob("*.py"),
        *(path for each in (wire, written) for path in Path(each.__file__ or "").parent.rglob("*.py")),
    ]
    paths += [path for folder in folders for path in (_ANALYSIS / folder).glob("*.py")]
    return digest("".join(path.read_text("utf-8") for path in sorted(paths)))


@cache
def _file_of(check: Check) -> str:
    return digest(inspect.getsource(inspect.getmodule(check) or check))


@cache
def _stored_layout() -> str:
    return digest("".join(map(inspect.getsource, (meter, model, profile, responses, scans, stored_costs, summary))))


def of_rule(rule: Rule, settings: AnalysisSettings) -> str:
    """It does not depend on prices, nor on the file of another rule."""
    shared = _code_in("costs", "evidence", "findings")
    own = rule.registration or _file_of(rule.check)
    return f"{_hash(shared, own, sorted(settings.writes.items()))}.{_hash(rule.depends_on(settings))}"


def differ_only_in_own_settings(one: str, other: str) -> bool:
    """For two versions of a rule."""
    return one != other and one.partition(".")[0] == other.partition(".")[0]


def of_figures(settings: AnalysisSettings) -> str:
    """It ends with the user's prices, written out."""
    own_prices = {name: list(map(float, astuple(rates))) for name, rates in sorted(settings.prices.items())}
    code = _code_in("costs", "evidence", "explain", "health")
    others = _hash(code, _stored_layout(), prices.list_version(), sorted(settings.writes.items()))
    return f"{others}.{to_json(own_prices)}"


def repriced_models(one: str, other: str) -> set[str]:
    """For two versions of the figures, the models whose prices differ. Empty if anything else differs too."""
    if one.partition(".")[0] != other.partition(".")[0]:
        return set()
    before, after = (json.loads(version.partition(".")[2]) for version in (one, other))
    return {model for model in {*before, *after} if before.get(model) != after.get(model)}
