import json
from collections import Counter
from statistics import median

import pytest

from benchmarks.token_estimates import errors
from importers.credentials import masked
from importers.files import from_paths
from storage.model import to_json
from studio.intake.ingest import import_files

LOGS = [
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "bedrock",
    "openai-compatible",
    "server-state",
    "errors-4xx",
]


@pytest.mark.parametrize("name", LOGS)
def test_every_request_comes_back_equal_in_values_and_key_order(name, corpus, library):
    path = corpus / "http-pairs" / f"{name}.jsonl"
    [report] = import_files(library, from_paths([path]))
    runs = [library.open(transcript_id).run for transcript_id in report.transcript_ids]

    stored = Counter(to_json(run.request(decision)) for run in runs for decision in run.transcript.decisions)
    sent = [json.loads(line)["request"] for line in path.read_bytes().splitlines()]
    assert stored == Counter(map(to_json, masked(sent) if name == "server-state" else sent))


@pytest.mark.parametrize(
    ("name", "limit"),
    [("openai-chat", 0.03), ("openai-responses", 0.03), ("anthropic", 0.08), ("gemini", 0.08), ("bedrock", 0.08)],
)
def test_the_median_error_of_the_estimate_is_small(name, limit, corpus):
    assert median(error for _, error in errors(corpus / "http-pairs" / f"{name}.jsonl")) <= limit


def test_a_large_result_in_tau_bench_has_its_size_and_rereads(corpus, load):
    runs = json.loads((corpus / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    [opened] = load([run for run in runs if (run["task_id"], run["trial"]) == (9, 2)])
    [found] = [result for result in opened.analysis.costs.results if result.message_index == 15]
    assert (found.tool, found.tokens, found.rereads) == ("search_onestop_flight", 1447, 23)
