"""The database's format version, and the steps from each older one."""

from collections.abc import Callable

from sqlalchemy import Connection

from storage.migrations import format_2

# STEPS[n] takes version n + 1 to version n + 2, inside the caller's transaction. Append only.
STEPS: list[Callable[[Connection], None]] = [format_2.migrate]


def current_version() -> int:
    return len(STEPS) + 1
