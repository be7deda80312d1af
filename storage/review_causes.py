"""A project's list of causes. Renaming and merging never touch a label."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from sqlmodel import Session, col, select

from storage.changes import Change
from storage.model import StudioError, storable
from storage.sqlite.database import Database
from storage.tables.review import CauseRow

MAX_NAME_CHARS = 120


def tidy_name(name: str, of: str) -> str:
    name = " ".join(storable(name).split())
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise StudioError(f"The name of a {of} needs 1 to {MAX_NAME_CHARS} characters.")
    return name


def folded(name: str) -> str:
    """Equal for names that differ only in case, spacing or a closing full stop."""
    words = " ".join(normalize("NFKC", storable(name)).casefold().split())
    return words.rstrip(".") or words


def distinct(names: Iterable[str]) -> list[str]:
    """Each name as it is first spelt."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(folded(name), name)
    return [name for key, name in first.items() if key]


@dataclass(frozen=True)
class Causes:
    rows: dict[int, CauseRow]

    @property
    def current(self) -> list[CauseRow]:
        return [row for row in self.rows.values() if row.merged_into is None]

    def standing_for(self, pk: int | None) -> CauseRow | None:
        """The cause itself, or the one that it has been merged into."""
        row = self.rows.get(pk or 0)
        while row and row.merged_into:
            row = self.rows[row.merged_into]
        return row

    def name(self, pk: int | None) -> str:
        return row.name if (row := self.standing_for(pk)) else ""

    def named(self, name: str) -> CauseRow | None:
        return self._by_name.get(folded(name))

    @cached_property
    def _by_name(self) -> dict[str, CauseRow]:
        former = {folded(name): row for row in self.rows.values() for name in row.former_names}
        return former | {folded(row.name): row for row in self.rows.values()}


def read(session: Session, project: str) -> Causes:
    rows = session.exec(select(CauseRow).filter_by(project=project).order_by(col(CauseRow.pk)))
    return Causes({row.pk: row for row in rows})


def add(db: Database, project: str, wanted: Iterable[tuple[str, str | None, str]]) -> Causes:
    """Takes (name, kind, advice). A name that is known, or once was, adds nothing."""
    with db.write() as session:
        known, added = read(session, project), set()
        for name, kind, advice in wanted:
            if not known.named(name) and folded(name) not in added:
                added.add(folded(name))
                session.add(CauseRow(project=project, name=tidy_name(name, "cause"), kind=kind, advice=advice))
        return read(session, project)


def edit(db: Database, project: str, pk: int, change: Change) -> None:
    """Changes `name` or `kind`."""
    with db.write() as session:
        causes = read(session, project)
        row = causes.rows[pk]
        name = tidy_name(change.new.get("name", row.name), "cause")
        if (other := causes.named(name)) and other is not row:
            raise StudioError(f"The cause {other.name!r} has, or once had, this name. Merge the two instead.")
        if name != row.name:
            row.former_names = [*row.former_names, row.name]
        Change({**change.new, "name": name}, change.was).apply(row, "The cause")


def merge(db: Database, project: str, pks: Iterable[int], into: int | None) -> None:
    """With `into` None, the causes stand alone again."""
    with db.write() as session:
        causes = read(session, project)
        target = causes.standing_for(into)
        for pk in pks:
            if causes.rows[pk] is not target:
                causes.rows[pk].merged_into = target.pk if target else None
