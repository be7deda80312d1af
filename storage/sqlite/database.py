"""Opens the database, and hands out transactions.

Writes take the lock at once (`BEGIN IMMEDIATE`): a transaction that reads first and locks later loses
updates. Keep them short, and do the parsing and counting before opening one.
"""

import os
import sqlite3
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from sqlalchemy import Connection, Engine, Insert, QueuePool, create_engine, event, insert
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, SQLModel

from storage import migrations
from storage.model import StudioError
from storage.tables.transcripts import SEARCH_INDEX

APPLICATION_ID = int.from_bytes(b"RPLY")
_BUSY_SECONDS = 30

_DAMAGED = "is damaged or is not a studio database. Restore a backup, or name another file with --db."
_REMEDIES = {
    sqlite3.SQLITE_FULL: "cannot grow because the disk is full. Free some space and repeat the command.",
    sqlite3.SQLITE_IOERR: "could not be written; the disk may be full. Free some space and repeat the command.",
    sqlite3.SQLITE_READONLY: "is read-only. Make it, its folder and its -wal and -shm files writable, or copy it.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it and its folder are writable.",
    sqlite3.SQLITE_BUSY: "is locked by another program. Wait for that to finish, and repeat the command.",
    sqlite3.SQLITE_TOOBIG: "cannot hold a value of this size. Split the log.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


def default_path() -> Path:
    return Path(os.environ.get("STUDIO_DB") or user_data_path("replay-studio", False) / "studio.db")


def insert_all(session: Session, table: type[SQLModel], rows: Sequence[Mapping[str, Any]]) -> None:
    """Many times faster than adding objects. A row whose key exists is left as it is."""
    if rows:
        session.connection().execute(_insert_new(table), rows)


@cache
def _insert_new(table: type[SQLModel]) -> Insert:
    return insert(table).prefix_with("OR IGNORE")


def update_all(session: Session, table: type[SQLModel], rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row holds its primary key, and the same other columns. Values go to SQLite as they are."""
    if rows:
        stored = SQLModel.metadata.tables[str(table.__tablename__)]
        keys = stored.primary_key.columns.keys()
        changes = ", ".join(f"{name} = :{name}" for name in rows[0] if name not in keys)
        same_key = " AND ".join(f"{name} = :{name}" for name in keys)
        session.connection().exec_driver_sql(f"UPDATE {stored.name} SET {changes} WHERE {same_key}", rows)


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.executescript("PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON; PRAGMA synchronous=FULL")
    return connection


class Database:
    def __init__(self, path: Path | str | None = None) -> None:
        self.path = Path(path or default_path()).expanduser().absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except OSError as error:
            raise StudioError(f"{self.path} cannot be created ({error.strerror}). Name another with --db.") from None
        self._reader, self._writer = self._engine("BEGIN"), self._engine("BEGIN IMMEDIATE")
        # Closing the last connection moves the log into the file, so that a copy of the file alone is whole.
        for engine in (self._reader, self._writer):
            weakref.finalize(self, engine.dispose)
        with self._explained():
            self._prepare()

    def read(self) -> AbstractContextManager[Session]:
        """A consistent snapshot. Its rows stay usable after it ends."""
        return self._transaction(self._reader)

    def write(self) -> AbstractContextManager[Session]:
        """Commits at the end of the block, or rolls back if it raises."""
        return self._transaction(self._writer)

    @contextmanager
    def versions(self) -> Iterator[Callable[[], int]]:
        """Gives a function that is cheap to call, and whose result differs after any write by any process."""
        with self._explained(), closing(_connect(self.path)) as connection:
            yield lambda: connection.execute("PRAGMA data_version").fetchone()[0]

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def backup(self, target: Path) -> None:
        """A consistent copy, even while other processes write. It appears whole or not at all."""
        if target.exists():
            raise StudioError(f"{target} already exists. Choose a new name, so that no backup is lost.")
        unfinished = target.with_name(f"{target.name}.part")
        try:
            unfinished.unlink(missing_ok=True)
            unfinished.touch(mode=0o600)
            with self._explained(written=target), closing(_connect(self.path)) as source:
                source.execute("VACUUM INTO ?", [str(unfinished)])
            unfinished.replace(target)
        except OSError as error:
            raise StudioError(f"{target} cannot be written ({error.strerror}). Choose another place.") from None
        finally:
            if unfinished.exists():
                unfinished.unlink()

    def empty_log(self) -> bool:
        """Moves the write-ahead log into the file and truncates it. False if a reader still needs it."""
        with self._explained(), closing(_connect(self.path)) as connection:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def integrity_problems(self) -> list[str]:
        with self._explained(), closing(_connect(self.path)) as connection:
            problems = [text for (text,) in connection.execute("PRAGMA integrity_check") if text != "ok"]
            orphans = connection.execute("PRAGMA foreign_key_check")
            return problems + [f"A row of {row[0]} points at a missing row of {row[2]}." for row in orphans]

    @contextmanager
    def _transaction(self, engine: Engine) -> Iterator[Session]:
        with self._explained(), Session(engine, expire_on_commit=False) as session, session.begin():
            yield session

    @contextmanager
    def _explained(self, written: Path | None = None) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF
            if code not in _REMEDIES:
                raise
            at_fault = written if written and code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) else self.path
            raise StudioError(f"The database {at_fault} {_REMEDIES[code]}") from error

    def _engine(self, begin: str) -> Engine:
        engine = create_engine(
            "sqlite://",
            creator=partial(_connect, self.path),
            poolclass=QueuePool,
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
        return engine

    def _prepare(self) -> None:
        """Looks before it writes, so that a foreign or newer file is left untouched."""
        with self._reader.connect() as connection:
            version = self._version(connection)
            is_current = version == migrations.current_version()
            lacks_additions = bool(migrations.missing_additions(connection))
            logging = connection.exec_driver_sql("PRAGMA journal_mode").scalar()
        if logging != "wal" and os.access(self.path, os.W_OK):
            # Of two processes that switch at once, one is refused without waiting, and the other does it.
            with closing(_connect(self.path)) as raw, suppress(sqlite3.OperationalError):
                raw.execute("PRAGMA page_size=2048")  # a typical document leaves a fifth of a larger page empty
                raw.execute("PRAGMA journal_mode=WAL")
        if is_current and not lacks_additions:
            return
        backup = self.path.with_name(f"{self.path.name}.v{version}.backup")
        if version and not is_current and not backup.exists():
            self.backup(backup)
        with self._writer.begin() as connection:
            if version := self._version(connection):  # again: another process may have been quicker
                for step in migrations.STEPS[version - 1 :]:
                    step(connection)
                for addition in migrations.missing_additions(connection):
                    addition(connection)
            else:
                SQLModel.metadata.create_all(connection, checkfirst=False)
                connection.exec_driver_sql(SEARCH_INDEX)
                connection.exec_driver_sql(f"PRAGMA application_id={APPLICATION_ID}")
            connection.exec_driver_sql(f"PRAGMA user_version={migrations.current_version()}")

    def _version(self, connection: Connection) -> int:
        """0 for an empty file."""
        if not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
            return 0
        if connection.exec_driver_sql("PRAGMA application_id").scalar() != APPLICATION_ID:
            raise StudioError(f"The database {self.path} belongs to another program. Name another with --db.")
        version: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        if version > migrations.current_version():
            raise StudioError(
                f"The database {self.path} was written by a newer studio (format {version}). Upgrade the studio."
            )
        return version
