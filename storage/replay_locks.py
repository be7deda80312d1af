"""The lock that lets only one worker send for an experiment.

It is SQLite's own, on an empty file: it holds between threads and processes on every system, and ends the moment
that its process is killed, which a heartbeat cannot do.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from storage.sqlite.database import Database


def _path(db: Database, experiment_id: str) -> Path:
    return db.path.with_name(f"{db.path.name}-jobs") / experiment_id


@contextmanager
def claim(db: Database, experiment_id: str) -> Iterator[bool]:
    """Whether the caller is now the experiment's only worker."""
    path = _path(db, experiment_id)
    path.parent.mkdir(exist_ok=True, mode=0o700)
    with closing(sqlite3.connect(path, timeout=0.5, isolation_level=None, check_same_thread=False)) as lock:
        yield _succeeds(lock, "PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")


def is_claimed(db: Database, experiment_id: str) -> bool:
    if not (path := _path(db, experiment_id)).exists():
        return False
    with closing(sqlite3.connect(path, timeout=0)) as lock:
        return not _succeeds(lock, "PRAGMA schema_version")


def forget(db: Database, experiment_id: str) -> None:
    """For an experiment with nothing left to send."""
    with suppress(OSError):
        _path(db, experiment_id).unlink()


def _succeeds(connection: sqlite3.Connection, script: str) -> bool:
    try:
        connection.executescript(script)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
