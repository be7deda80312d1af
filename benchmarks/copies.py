"""A large project in minutes: a few runs are imported, and their rows are copied in SQL.

Each copy has its own id, digest, date, opening and call ids in the search index, and they spread over many tasks and
files. What copying hides: the copies repeat their text and figures, they share every large body, and a table's rows
lie together in the file, where an import would interleave the tables.
"""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

from importers.files import from_paths
from storage import listing
from storage.listing import DEFAULT_PROJECT, Filter
from storage.model import Supplied
from storage.words import indexed_words
from studio.intake.ingest import import_files
from studio.library import Library

RARE_WORD = "zebraquartzneedle"  # in the index alone, for the run in the middle
_DAYS = 90


def imported(db, path, supplied=None):
    library = Library(db)
    import_files(library, list(from_paths([Path(path)])), DEFAULT_PROJECT, supplied or Supplied())
    return library


def enlarged(db, path, runs, *, variants=100, supplied=None):
    """Each task of the file becomes `variants` tasks, whose writes are compared apart."""
    library = imported(db, path, supplied)
    originals = [run for _, run in library.each_stored(listing.ids(library.db, Filter()))]
    calls = [row.tool_calls for row in listing.rows(library.db, Filter())]
    library.db.close()
    with closing(sqlite3.connect(db)) as sql:
        sql.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-1000000")
        with sql:
            _copy_rows(sql, len(originals), runs, variants)
            sql.executemany("INSERT INTO search(rowid, words) VALUES (?, ?)", _index_entries(originals, calls, runs))
        sql.execute("PRAGMA journal_mode=WAL")
    return Library(db)


def _copy_rows(sql, size, runs, variants):
    sql.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY)")
    sql.executemany("INSERT INTO copies VALUES (?)", [(n,) for n in range(1, runs // size)])
    [(subjects,)] = sql.execute("SELECT max(pk) FROM tool_subjects")

    def copy(table, where="1", **changed):
        sql.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
        columns = [name for _, name, *_ in sql.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, f'"{name}"') for name in columns)
        sql.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN originals WHERE {where}")
        sql.execute("DROP TABLE originals")

    pk = f"(pk + n * {size})"
    copy(
        "transcripts",
        pk=pk,
        id=f"printf('%012x', {pk} * 1099511627791 * 7 % (1 << 48) * 21845 % (1 << 48))",  # scattered, and all different
        digest="lower(hex(randomblob(16)))",
        lineage="lower(hex(randomblob(8)))",
        first_reply="random()",
        source_id="source_id || '-' || n",
        file="file || '.' || (n / 10)",
        task=f"task || ' ' || (n % {variants})",
        fields="json_set(fields, '$.version', 'v' || json_extract(fields, '$.trial'))",
        started_at=f"1.78e9 + {pk} * {_DAYS * 86_400 / runs}",
        seconds="decisions * (2 + abs(random() % 1000) / 1000.0)",
        cost_usd="cost_usd * (1 + abs(random() % 1000) / 10000.0)",
    )
    moved = f'"transcript" + n * {size}'
    for table in ("scans", "findings", "documents", "body_uses", "costs"):
        copy(table, transcript=moved)

    def of_kind(kind):
        return f"({','.join(str(pk) for (pk,) in sql.execute('SELECT pk FROM tool_subjects WHERE kind = ?', [kind]))})"

    openings, writes = of_kind("opening"), of_kind("writes")
    own = f"pk IN {openings} OR (pk IN {writes} AND n < {variants})"
    copy("tool_subjects", own, pk=f"pk + n * {subjects}", version="lower(hex(randomblob(8)))")
    step = f"CASE WHEN subject IN {openings} THEN n WHEN subject IN {writes} THEN n % {variants} ELSE 0 END"
    copy("tool_uses", transcript=moved, subject=f"subject + {subjects} * {step}")


def _index_entries(originals, calls, runs):
    words = [" ".join(dict.fromkeys(indexed_words(run).lower().split())) for run in originals]
    rng, size = random.Random(0), len(originals)
    for pk in range(size + 1, runs // size * size + 1):
        call_ids = (rng.randbytes(12).hex() for _ in range(calls[(pk - 1) % size]))
        yield pk, " ".join([words[(pk - 1) % size], *call_ids, RARE_WORD * (pk == runs // 2)])
