import json

import pytest

from studio.cli import main
from studio.replay import calls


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
