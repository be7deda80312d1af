import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy
from hypothesis import settings
from sqlalchemy.util import LRUCache

from importers import reading
from importers.files import from_bytes
from storage.sqlite import database
from studio.analysis.findings.registry import REGISTERED
from studio.analysis.run import Run
from studio.cli import main
from studio.intake.ingest import import_files
from studio.jobs import calls
from studio.jobs.garbage_collection import collect_rarely
from studio.library import Library

pytest_plugins = ["tests.browser_fixtures", "tests.review_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
collect_rarely()

# No test may reach a real provider, or the developer's own database.
for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
    del os.environ[name]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the modules and tests


@pytest.fixture(autouse=True)
def db_path(tmp_path, monkeypatch):
    path = tmp_path / "studio.db"
    monkeypatch.setenv("STUDIO_DB", str(path))
    return path


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    """Each test has a new database, and SQLAlchemy would compile every statement again for it."""
    dialect, compiled = sqlalchemy.create_engine("sqlite://").dialect, LRUCache(5000)

    def create_engine(*arguments, **options):
        engine = sqlalchemy.create_engine(*arguments, execution_options={"compiled_cache": compiled}, **options)
        engine.dialect = dialect  # which is part of the cache's keys
        return engine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "create_engine", create_engine)
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Copying it is many times quicker than making its tables."""
    made = database.Database(tmp_path_factory.mktemp("empty") / "studio.db")
    made.close()
    return made.path


@pytest.fixture
def library(db_path, empty_database):
    if not db_path.exists():
        shutil.copy(empty_database, db_path)
    opened = Library(db_path)
    yield opened
    opened.db.close()


@pytest.fixture
def registry():
    """Rules that a test registers end with it."""
    before = dict(REGISTERED)
    yield REGISTERED
    REGISTERED.clear()
    REGISTERED.update(before)


@pytest.fixture
def load(library):
    """Imports JSON, text or bytes as a file, and returns its transcripts opened."""

    def load(content, name="log.json", **options):
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        [report] = import_files(library, [from_bytes(name, content)], **options)
        assert not report.problems
        return [library.open(transcript_id) for transcript_id in report.transcript_ids]

    return load


@pytest.fixture
def studio(db_path):
    """Runs the command in a process of its own. With `--json`, `.json` is the parsed output."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "studio", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL, timeout=120)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        done.json = json.loads(done.stdout) if "--json" in arguments and done.stdout else None
        return done

    return run


@pytest.fixture(scope="session")
def corpus():
    if not (folder := os.environ.get("STUDIO_CORPUS")):
        pytest.skip("STUDIO_CORPUS does not name a folder of real logs")
    return Path(folder)


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """Streamlit's AppTest leaves its script as `__main__`, which a process that a later test spawns would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(autouse=True)
def no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `studio` in this process, and returns its output (parsed with --json) and its warnings."""

    def run(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["studio", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == status, err
        return json.loads(out) if "--json" in arguments and out else out, err

    return run


@pytest.fixture
def read():
    """Reads records, as JSON Lines, without a database. Gives the runs; `.report` is the file's."""

    def read(records):
        reports, content = [], "".join(json.dumps(record) + "\n" for record in records).encode()
        runs = [Run(found.transcript) for found in reading.read([from_bytes("log.jsonl", content)], reports)]
        [read.report] = reports
        return runs

    return read
