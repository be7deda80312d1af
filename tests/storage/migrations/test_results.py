"""Commit 2e095ea wrote the fixture from three synthetic chats, with two rules registered in a notebook.

`late-order` found the first two chats, and its second finding was dismissed. `broken` raised on each.
"""

import shutil

from storage import findings, listing, results
from storage.listing import Filter
from studio.library import Library
from tests.paths import FIXTURES


def test_the_findings_and_dismissals_of_a_notebook_rule_survive(db_path):
    library = Library(shutil.copyfile(FIXTURES / "databases" / "own-rules-in-format-1.db", db_path))
    ids = listing.ids(library.db, Filter())
    assert library.stale("default") == ids
    library.refresh("default")

    opened = list(library.each(ids))
    assert [[finding.message for finding in each.analysis.findings] for each in opened] == [
        ["A1 is late. Grüße"],
        ["B2 is late. Grüße"],
        [],
    ]
    assert listing.ids(library.db, Filter(rule="late-order")) == ids[:1]
    assert list(findings.silenced(library.db, opened[1].row, opened[1].analysis.findings).values()) == ["dismissed"]
    scanners = results.load(library.db, opened[2].row).result_set.scanners
    assert (scanners["late-order"].status, scanners["broken"].status) == ("checked", "failed")
    assert library.stale("default") == []
