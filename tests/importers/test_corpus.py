"""Real logs against counts made by independent scripts."""

import json
import os
from pathlib import Path

import pytest

from importers.files import from_paths
from studio.intake.ingest import import_files
from studio.library import verify

FOLDER = os.environ.get("STUDIO_CORPUS")
EXPECTED = (
    [json.loads(line) for line in Path(FOLDER, "expected.jsonl").read_text("utf-8").splitlines()] if FOLDER else []
)
COUNTS = ("transcripts", "decisions", "tool_calls", "tool_results")
# The scripts take every tool search for the provider's. One in this file has `execution: client`.
CORRECTED = {"http-pairs/server-state.jsonl": {"tool_calls": 43}}


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["file"])
def test_a_real_file_imports_with_the_expected_counts(expected, corpus, library):
    [report] = import_files(library, from_paths([corpus / expected["file"]]))

    if expected["expect"] == "tools":
        assert report.status == "tools"
    elif expected["expect"] == "explain":
        assert report.format and report.messages
    else:
        assert report.status == "imported", report.messages
        wanted = {key: expected[key] for key in COUNTS if expected[key] is not None}
        wanted |= CORRECTED.get(expected["file"], {})
        assert {key: getattr(report, key) for key in wanted} == wanted
        assert len(set(report.transcript_ids)) == report.transcripts
        [again] = import_files(library, from_paths([corpus / expected["file"]]))
        assert again.status == "unchanged"
    assert list(verify.problems(library)) == []
