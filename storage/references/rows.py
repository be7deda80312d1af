"""Finds the rows that point at transcripts which have changed."""

from typing import TypeAlias, TypeVar

from sqlmodel import Session, SQLModel, select

from storage.prepared import Move
from storage.sqlite.search import one_of

Moves: TypeAlias = dict[str, Move]  # by the old id
_Row = TypeVar("_Row", bound=SQLModel)


def rows_of(session: Session, table: type[_Row], column: str, moves: Moves) -> list[tuple[_Row, Move]]:
    """In the order of the moves, which has a survivor before what joins it."""
    order = {name: position for position, name in enumerate(moves)}
    rows = session.exec(select(table).where(getattr(table, column).in_(one_of(moves))))
    return sorted(((row, moves[getattr(row, column)]) for row in rows), key=lambda pair: order[pair[1].old_id])


def take(session: Session, table: type[_Row], column: str, moves: Moves) -> list[tuple[_Row, Move]]:
    """Deletes rows whose key is to change, and returns copies."""
    taken = []
    for row, move in rows_of(session, table, column, moves):
        taken.append((table(**row.model_dump()), move))
        session.delete(row)
    session.flush()
    return taken
