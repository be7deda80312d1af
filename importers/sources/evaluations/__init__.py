"""Runs of benchmarks and evaluation harnesses, with their outcomes."""

from importers.document import Source
from importers.sources.evaluations import tau_bench

SOURCES: list[Source] = [tau_bench.SOURCE]
