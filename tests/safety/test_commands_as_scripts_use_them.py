"""Files as people save them, odd paths, an ASCII locale and a closed pipe."""

import json
import os
import subprocess
import sys

import pytest

from tests.logs import TOOLS, conversation

ASKED = [{"role": "user", "content": "Où est A1 ?"}]
TEXTS = {
    "log": json.dumps({"model": "gpt-4o", "messages": conversation("A1", "été 已发货")}, ensure_ascii=False),
    "tools": json.dumps(TOOLS, indent=1),
    "system": "Sois bref, s'il te plaît.\nMerci.",
    "edits": '{\n "system": "Réponds."\n}',
    "suite": json.dumps({"messages": ASKED, "tools": TOOLS, "expect": {"tool": None}}, ensure_ascii=False),
    "labels": "transcript,reviewer,verdict,note\n{id},Zoë,fail,été",
}
TEST = "test {suite} --model gpt-4o --dry-run --json"
COMMANDS = [
    ("log", "check {log} --json"),
    ("tools", "lint {tools} --json"),
    ("tools", "check {log} --tools {tools} --json"),
    ("tools", f"{TEST} --tools {{tools}}"),
    ("system", f"{TEST} --system {{system}}"),
    ("system", "import {log} --system {system} --json"),
    ("edits", "replay {id} --from 1 --edits {edits} --dry-run --json"),
    ("suite", TEST),
    ("labels", "review load hour {labels} --json"),
]


@pytest.fixture
def names(tmp_path, command):
    (folder := tmp_path / "mes données 文").mkdir()
    paths = {kind: folder / f"{kind} é.txt" for kind in TEXTS}
    paths["log"].write_text(TEXTS["log"], "utf-8")
    command("import", paths["log"])
    command("review", "create", "hour", "--reviewers", "Zoë")
    [row], _ = command("list", "--json")
    for kind, text in TEXTS.items():
        paths[kind].write_text(text.replace("{id}", row["id"]) + "\n", "utf-8")
    return paths | {"id": row["id"]}


@pytest.mark.parametrize(("kind", "line"), COMMANDS)
def test_a_file_means_the_same_however_it_was_saved_and_a_bad_one_is_named(kind, line, names, command):
    arguments, path = [word.format(**names) for word in line.split()], names[kind]
    command(*arguments)  # a second import or load has nothing new, like those that follow
    text, (expected, _) = path.read_text("utf-8"), command(*arguments)
    for content in (text.encode("utf-8-sig"), text.encode("utf-16"), text.replace("\n", "\r\n").encode()):
        path.write_bytes(content)
        assert command(*arguments)[0] == expected
    malformed = () if kind == "system" else (b"", b"null", b'{"a": [', b"[" * 100_000)
    for content in (bytes(range(255, -1, -1)) * 9, *malformed):
        path.write_bytes(content)
        assert str(path) in command(*arguments, status=1)[1]
    path.unlink()
    assert str(path) in command(*arguments, status=1)[1]


def test_a_path_that_is_no_file_is_refused_with_its_cause(command, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    [too_long, piped] = command("import", tmp_path / ("x" * 300), pipe, "--json", status=1)[0]["files"]
    assert "too long" in too_long["messages"][0]
    assert "pipe" in piped["messages"][0].removeprefix(str(pipe))


def test_an_ascii_locale_changes_no_output_file(names, studio, command, monkeypatch):
    expected, _ = command("export", "--format", "requests")
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    assert studio("export", "--format", "requests").stdout == expected
    assert "已发货" in json.dumps(json.loads(expected.splitlines()[-1]), ensure_ascii=False)
    assert studio("review", "load", "hour", names["labels"], "--json").json["added"] == 1
    assert "Zoë" in studio("review", "report", "hour", "--format", "csv").stdout
    assert len(studio("list", "--search", "已发货", "--json").json) == 1
    studio("backup", names["log"].with_suffix(".db"))


def test_bytes_that_are_no_text_match_nothing(names, command):
    assert command("list", "--search", "\udcff", "--json")[0] == []
    assert "no transcript" in command("show", "\udcff", status=1)[1]


@pytest.mark.parametrize("arguments", [["list"], ["export", "--format", "requests"]])
def test_a_closed_pipe_ends_a_command_quietly(names, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "studio", *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
