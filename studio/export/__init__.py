"""Transcripts and tables, for use outside the studio."""

from typing import Literal, TypeAlias

Table: TypeAlias = Literal["transcripts", "decisions", "results", "findings"]
