"""Runs of benchmarks and evaluation harnesses, with their outcomes."""

from importers.document import Source
from importers.sources.evaluations import (
    agentdojo,
    atif,
    atif_files,
    inspect_logs,
    mini_swe_agent,
    openhands,
    swe_agent,
    tau2_bench,
    tau_bench,
)

SOURCES: list[Source] = [
    tau_bench.SOURCE,
    tau2_bench.SOURCE,
    inspect_logs.SOURCE,
    atif_files.SOURCE,
    atif.SOURCE,
    swe_agent.SOURCE,
    mini_swe_agent.SOURCE,
    openhands.SOURCE,
    agentdojo.SOURCE,
]
