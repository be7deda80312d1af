"""A new price changes no count of tokens, so runs are priced again from their stored meters, without their text."""

from dataclasses import replace
from functools import partial

from storage import repricing, results
from storage.model import Finding
from storage.repricing import Repriced
from storage.sqlite.database import Database
from storage.stored_costs import StoredCosts
from studio.analysis import versions
from studio.analysis.analyst import Analyst
from studio.analysis.costs.charges import priced
from studio.analysis.findings.running import with_waste_priced


def reprice(db: Database, analyst: Analyst) -> None:
    """Brings up to date the runs whose figures lack nothing but the present prices."""

    def work_out(models: set[str], stored: StoredCosts, findings: list[Finding]) -> Repriced | None:
        if models.isdisjoint(stored.models()):
            return None
        meter = stored.meter(before := stored.costs())
        costs = priced(before, meter, analyst.settings.prices)
        wasteful = {position: finding for position, finding in enumerate(findings) if finding.wasted_decisions}
        price_of = {call.number: costs.decisions[call.position].cost_usd for call in meter.calls} if wasteful else {}
        return Repriced(costs, {position: with_waste_priced(each, price_of) for position, each in wasteful.items()})

    for old in results.result_sets(db):
        if models := versions.repriced_models(old.figures_version, analyst.figures_version):
            new = replace(old, figures_version=analyst.figures_version)
            repricing.reprice(db, analyst.project, old, new, partial(work_out, models))
