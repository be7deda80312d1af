"""One synthetic conversation, as each tracer writes it."""

import json

import pandas as pd
import pytest

from tests.paths import FORMATS

EXPECTED = {
    "otel-genai.otlp.json": "opentelemetry",
    "otel-openllmetry.tempo.json": "opentelemetry",
    "otel-openllmetry.jaeger.json": "opentelemetry",
    "otel-openinference.console.json": "opentelemetry",
    "otel-events.spans.json": "opentelemetry",
    "phoenix.jsonl": "opentelemetry",
    "langfuse.json": "langfuse",
    "langsmith-ingest.jsonl": "langsmith",
    "langsmith-runs.json": "langsmith",
    "mlflow.json": "mlflow",
    "openai-agents.jsonl": "openai-agents",
    "litellm.jsonl": "litellm",
}


def assert_is_the_weather_run(opened):
    run = opened.run
    assert [(m.role, m.text) for m in run.messages] == [
        ("system", "Be brief."),
        ("user", "Is it raining in Oslo?"),
        ("assistant", ""),
        ("tool", ""),
        ("assistant", "Yes, lightly."),
    ]
    [action] = run.actions
    assert (action.call.name, action.arguments) == ("get_weather", {"city": "Oslo"})
    assert (action.answer.result.text, action.answer.inferred) == ("4 C, light rain", False)
    assert [(d.usage.input, d.usage.output, d.model, d.seconds) for d in run.decisions] == [
        (60, 10, "gpt-4.1-mini", 1),
        (90, 10, "gpt-4.1-mini", 1),
    ]
    assert opened.row.input_tokens == 150
    for decision in run.decisions:
        [tool] = run.request(decision)["tools"]
        assert tool["function"]["parameters"]["required"] == ["city"]
        assert run.fidelity(decision) == "recorded"


@pytest.mark.parametrize("name", EXPECTED)
def test_every_tracer_gives_the_same_run(name, load):
    [opened] = load((FORMATS / name).read_bytes())

    assert opened.row.format == EXPECTED[name]
    assert_is_the_weather_run(opened)


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_a_phoenix_frame_imports_from_a_table_file(write, load):
    rows = map(json.loads, (FORMATS / "phoenix.jsonl").read_text().splitlines())

    [opened] = load(write(pd.DataFrame(rows)))

    assert_is_the_weather_run(opened)


def test_langfuse_observations_import_one_per_line_without_their_trace(load):
    observations = json.loads((FORMATS / "langfuse.json").read_text())["observations"]

    [opened] = load("\n".join(map(json.dumps, observations)))

    assert_is_the_weather_run(opened)
    assert opened.row.source_id == "synthetic-langfuse"


def test_a_langfuse_score_named_outcome_is_the_outcome_and_tags_are_metadata(load):
    [opened] = load((FORMATS / "langfuse.json").read_bytes())

    assert (opened.row.outcome, opened.row.fields["tags"]) == ("passed", ["synthetic"])


def test_langsmith_runs_import_as_a_tree(load):
    *children, root = json.loads((FORMATS / "langsmith-runs.json").read_text())
    children = [
        {key: value for key, value in run.items() if key not in ("trace_id", "parent_run_id")} for run in children
    ]

    [opened] = load({**root, "child_runs": children})

    assert_is_the_weather_run(opened)


def test_a_trace_that_has_grown_updates_its_transcript(load):
    lines = (FORMATS / "openai-agents.jsonl").read_text().splitlines()

    [before], [after] = load("\n".join(lines[:2]), "first.jsonl"), load("\n".join(lines), "second.jsonl")

    assert (after.row.id, before.row.decisions, after.row.decisions) == (before.row.id, 1, 2)
