import json
from collections import defaultdict

import pytest

from importers.files import from_paths
from scripts.samples.__main__ import files
from studio.analysis.findings.catalogue import rules
from studio.intake.ingest import import_files
from studio.library import Library
from tests.paths import SAMPLES

FOLDER = SAMPLES


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("samples") / "studio.db")
    reports = import_files(library, from_paths([FOLDER]))
    assert {report.status for report in reports} == {"imported", "tools"}
    yield list(library.each(id for report in reports for id in report.transcript_ids))
    library.db.close()


def test_the_files_are_what_the_generator_writes():
    assert [name for name, text in files().items() if (FOLDER / name).read_text("utf-8") != text] == []


def test_there_are_sixty_runs_across_the_three_apis_all_marked_synthetic(samples):
    assert len(samples) == 60
    assert {d.api for s in samples for d in s.run.decisions} == {"anthropic", "openai-chat", "openai-responses"}
    assert all(sample.row.fields["synthetic"] and sample.row.cost_usd for sample in samples)


def test_every_rule_has_a_sample(samples):
    assert {finding.rule for sample in samples for finding in sample.analysis.findings} == set(rules())


def test_the_first_run_loops_on_an_unhelpful_error(samples):
    found = {(finding.rule, finding.tool) for finding in samples[0].analysis.findings}

    assert {("loop", "reschedule_delivery"), ("unhelpful-error", "reschedule_delivery")} <= found


def test_many_passing_runs_have_no_finding(samples):
    assert sum(sample.row.outcome == "passed" and not sample.analysis.findings for sample in samples) >= 20


def test_some_tasks_have_both_a_passing_and_a_failing_run(samples):
    outcomes = defaultdict(set)
    for sample in samples:
        outcomes[sample.row.task].add(sample.row.outcome)

    assert sum(found == {"passed", "failed"} for found in outcomes.values()) >= 8


def test_one_tool_has_two_versions(samples):
    versions = {(t.name, t.version) for s in samples for t in s.run.setup(s.run.decisions[0]).tools}

    assert len(versions) == len(json.loads((FOLDER / "tools.json").read_text("utf-8"))) + 1


def test_usage_agrees_with_the_content(samples):
    for sample in samples:
        for decision, cost in zip(sample.run.transcript.decisions, sample.analysis.costs.decisions, strict=True):
            assert not decision.usage or decision.usage.input == pytest.approx(cost.estimate, rel=0.1)
