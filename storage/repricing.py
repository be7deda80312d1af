"""Writes new prices over stored results, and leaves the rest of them as it is."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlmodel import Session, col
from zstandard import ZstdError

from storage import billing, results, summary, tool_use
from storage.model import Costs, Finding
from storage.profile import carried_usd
from storage.scans import ResultSet
from storage.sqlite.database import Database, update_all
from storage.stored_costs import StoredCosts
from storage.tables.results import CostsRow, FindingRow, ScanRow
from storage.tables.transcripts import TranscriptRow


class Repriced(NamedTuple):
    costs: Costs
    findings: Mapping[int, Finding]  # those that have a price, by position


def reprice(
    db: Database,
    project: str,
    old: ResultSet,
    new: ResultSet,
    work_out: Callable[[StoredCosts, list[Finding]], Repriced | None],
) -> None:
    """Moves a project's transcripts from `old` to `new`. `work_out` gives None for one whose prices still hold."""
    query = results.holders(project, old).join(CostsRow, col(CostsRow.transcript) == ScanRow.transcript)
    for in_slice in results.turns(db, query):
        with db.write() as session:  # read under the lock, so that none is rewritten meanwhile
            rows = session.connection().execute(query.add_columns(col(CostsRow.content)).where(in_slice))
            stored = {}
            for pk, content in rows:
                with suppress(ZstdError):  # damaged ones stay behind, and are worked out from their text
                    stored[pk] = StoredCosts(content)
            findings = results.findings_of(session, list(stored))
            changed = {pk: repriced for pk in stored if (repriced := work_out(stored[pk], findings[pk]))}
            _write(session, stored, changed)
            results.move(session, list(stored), new)


def _write(session: Session, stored: Mapping[int, StoredCosts], changed: Mapping[int, Repriced]) -> None:
    packed, totals, wasted, carried = [], [], [], {}
    for pk, (costs, findings) in changed.items():
        packed.append({"transcript": pk, "content": stored[pk].packed_with(costs)})
        totals.append({"pk": pk, **summary.prices(costs)})
        wasted += [{"transcript": pk, "position": n, "wasted_usd": each.wasted_usd} for n, each in findings.items()]
        carried[pk] = [carried_usd(costs, positions) for positions in stored[pk].carried()]
    update_all(session, CostsRow, packed)
    update_all(session, TranscriptRow, totals)
    update_all(session, FindingRow, wasted)
    tool_use.reprice(session, carried)
    billing.reprice(session, {pk: each.costs for pk, each in changed.items()})
