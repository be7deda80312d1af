"""Kills, a full disk and rival processes: nothing acknowledged is lost, and repeating the command finishes the job."""

import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from importers.files import from_paths
from storage import listing
from storage.listing import Filter
from storage.model import StudioError, Supplied
from studio.intake import worker
from studio.intake.ingest import import_files
from studio.library import verify
from tests.logs import conversation, lines, says, user

RUNS = 260

# Dies without any clean-up just before the Nth statement or commit that it sends to SQLite.
KILLED_AT = """
import itertools, os, sys
from sqlalchemy import Engine, event
from studio.cli import main
counter, fatal = itertools.count(), int(sys.argv.pop(1))
for name in ("before_cursor_execute", "commit"):
    event.listen(Engine, name, lambda *_: os._exit(9) if next(counter) == fatal else None)
main()
"""

DISK_OF = """
import resource, signal, sys
from studio.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
size = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
main()
"""


@pytest.fixture
def log(tmp_path):
    rng = random.Random(0)
    runs = ([*conversation(f"A{n}"), user(rng.randbytes(1500).hex(" ")), says("Noted.")] for n in range(RUNS))
    (path := tmp_path / "log.jsonl").write_text(lines({"messages": messages} for messages in runs))
    return path


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)


def whole_transcripts(library):
    assert list(verify.problems(library)) == []
    rows = listing.rows(library.db, Filter())
    assert all(len(opened.run.messages) == 7 for opened in library.each(row.id for row in rows))
    assert len(listing.ids(library.db, Filter(search="order"))) == len(rows)
    return rows


def test_an_import_killed_again_and_again_is_finished_by_repeating_it(library, studio, log):
    counts = []
    for statement in sorted(random.Random(1).sample(range(8, 70), 5)):
        assert python(KILLED_AT, statement, "import", log).returncode in (9, 0)
        counts.append(len(whole_transcripts(library)))
    assert counts == sorted(counts) and any(0 < count < RUNS for count in counts)
    studio("import", log)
    assert [row.title for row in whole_transcripts(library)] == [f"Where is order A{n}?" for n in range(RUNS)]


def test_a_kill_while_the_database_is_created_leaves_one_that_works(studio, log):
    assert python(KILLED_AT, 12, "import", log).returncode == 9
    assert studio("import", log, "--json").json["files"][0]["transcripts"] == RUNS
    assert studio("verify", "--json").json["ok"]


def test_a_killed_deletion_is_finished_by_repeating_it(library, studio, load, db_path):
    [kept] = load([*conversation("B1"), user("More?"), says("No.")], "kept.json")
    doomed = [
        o.row.id for o in load([{"messages": [*conversation(f"quokka{n}"), user("?"), says("!")]} for n in range(3)])
    ]
    for statement in range(10, 200, 9):
        if python(KILLED_AT, statement, "delete", *doomed).returncode != 9:
            break
        assert len(whole_transcripts(library)) in (4, 1)
    assert [row.id for row in whole_transcripts(library)] == [kept.row.id]
    assert b"quokka" not in b"".join(path.read_bytes() for path in db_path.parent.glob("studio.db*"))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_full_disk_is_explained_and_costs_nothing_stored(library, studio, load, log):
    load([*conversation("B1"), user("More?"), says("No.")])
    library.db.empty_log()
    done = python(DISK_OF, 900_000, "import", log)
    assert done.returncode == 1 and "disk" in done.stderr and "Traceback" not in done.stderr
    assert 1 <= len(whole_transcripts(library)) <= RUNS
    studio("import", log)
    assert len(whole_transcripts(library)) == RUNS + 1


def test_two_processes_share_a_new_database_while_a_backup_is_made(studio, log, db_path, tmp_path, request):
    command = [sys.executable, "-m", "studio", "import", log]
    importers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    while not db_path.exists():
        assert importers[0].poll() is None
        time.sleep(0.01)
    studio("backup", tmp_path / "copy.db")
    assert [process.wait() for process in importers] == [0, 0]
    assert len(whole_transcripts(request.getfixturevalue("library"))) == RUNS
    assert studio("verify", "--db", tmp_path / "copy.db", "--json").json["ok"]
    assert "already exists" in studio("backup", tmp_path / "copy.db", status=1).stderr


def test_a_read_only_database_is_explained_and_left_untouched(library, load, db_path, monkeypatch):
    load(conversation())
    library.db.close()
    before, connect = db_path.read_bytes(), sqlite3.connect
    # What SQLite falls back to on a file that cannot be written; permissions would not bind a test run as root.
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, *a, **k: connect(f"{path.as_uri()}?mode=ro", *a, uri=True, **k)
    )
    assert len(listing.ids(library.db, Filter())) == 1
    with pytest.raises(StudioError, match="read-only"):
        load(conversation("B2"))
    assert db_path.read_bytes() == before


def damage(db_path, table):
    with closing(sqlite3.connect(db_path)) as raw, raw:
        raw.execute(f"UPDATE {table} SET content = substr(content, 1, 20) WHERE transcript = 1")
        raw.execute("DELETE FROM scans WHERE ?", [table == "documents"])


def test_a_damaged_transcript_is_named_spares_the_others_and_can_be_deleted(studio, load, db_path):
    broken, _ = (o.row.id for o in load([{"messages": conversation(order)} for order in ("quokka", "B2")]))
    damage(db_path, "documents")
    assert len(studio("list", "--json").json) == 2
    assert broken in studio("show", broken, status=1).stderr
    assert broken in studio("verify", "--json", status=1).json["problems"][0]
    studio("delete", broken)
    assert studio("verify", "--json").json["ok"]
    assert b"quokka" not in b"".join(path.read_bytes() for path in db_path.parent.glob("studio.db*"))


def test_a_damaged_analysis_is_worked_out_again(studio, load, db_path):
    [opened] = load(conversation())
    damage(db_path, "costs")
    assert len(studio("show", opened.row.id, "--json").json["tool_results"]) == 1


def test_the_helper_process_loads_no_sql_library():
    script = "import sys\nfrom studio.intake import worker\nworker._warm_up()\nassert 'sqlalchemy' not in sys.modules"
    assert python(script).returncode == 0


def test_the_helper_process_stores_what_a_single_process_does(library, log, monkeypatch, tmp_path):
    script = "from studio import cli\nfrom studio.intake import worker\nworker._WORTH_IT_FROM_BYTES = 0\ncli.main()"
    assert python(script, "import", log, "--model", "gpt-4o", "--project", "two").returncode == 0
    assert python("from studio import cli\ncli.main()", "import", log, "--model", "gpt-4o").returncode == 0

    def stored(project):
        opened = library.each(listing.ids(library.db, Filter(project)))
        return [(o.row.digest, o.row.cost_usd, o.analysis) for o in opened]

    assert stored("two") == stored("default")

    monkeypatch.setattr(worker, "_WORTH_IT_FROM_BYTES", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "argparse.py").write_text("raise SystemExit('a module of the user')")
    with worker.helper_for(0, in_server=True) as helper:
        assert helper is None or helper.submit(os.getpid).result() != os.getpid()
        import_files(library, from_paths([log]), "upload", Supplied(model="gpt-4o"), worker=helper)
    assert stored("upload") == stored("default")
