"""The database's format version, and the steps from each older one."""

from collections.abc import Callable

from sqlalchemy import Connection

from storage.migrations import format_2
from storage.migrations.format_2 import estimates, live, marks, questions, slices

# STEPS[n] takes version n + 1 to version n + 2, inside the caller's transaction. Append only.
STEPS: list[Callable[[Connection], None]] = [format_2.migrate]

# Steps that only add to the current format, each under the name of a table or index that it creates. A file that
# lacks the name gets the step. Append only.
ADDITIONS: dict[str, Callable[[Connection], None]] = {
    "arrivals": live.add_tables,
    "ix_arrivals_awaited_since": live.add_awaited_tools,
    "marks": marks.migrate,
    "questions": questions.add,
    "transcripts_costs": estimates.add,
    "slices": slices.add,
}


def current_version() -> int:
    return len(STEPS) + 1


def missing_additions(connection: Connection) -> list[Callable[[Connection], None]]:
    present = set(connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    return [step for name, step in ADDITIONS.items() if name not in present]
