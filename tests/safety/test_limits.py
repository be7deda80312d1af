"""Input that is built to exhaust memory or time, or to reach the network, through the real commands."""

import gzip
import io
import json
import socket
import subprocess
import sys
import zipfile
import zlib

import pyarrow
import pytest
import zstandard
from pyarrow import parquet

SPACES = b" " * 2**20
LOG = json.dumps([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]).encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def eval_log(packed, method, declared):
    """A sample that is already packed, under any declared size."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", "{}")
        archive.writestr("samples/1.json", packed)
        archive.filelist[-1].compress_type, archive.filelist[-1].file_size = method, declared
    return buffer.getvalue()


def deflated(megabytes):
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(SPACES) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes + b"\3\0"


def one_row(values):
    table = pyarrow.table({"messages": pyarrow.ListArray.from_arrays([0, len(values)], values)})
    parquet.write_table(table, buffer := io.BytesIO(), store_schema=False, dictionary_pagesize_limit=2**22)
    return buffer.getvalue()


def refusals(folder, files):
    """Each file's messages, from one process that may use 1 GB and 30 s of CPU."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    capped = 'ulimit -d 1000000 -t 30; exec "$@"'
    command = ["bash", "-c", capped, "-", sys.executable, "-m", "studio", "import", *files, "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stderr) == (1, "")
    return {file["path"]: " ".join(file["messages"]) for file in json.loads(done.stdout)["files"]}


def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    megabyte, zstd = gzip.compress(SPACES), zstandard.compress(SPACES) * 3000
    too_large = {
        "a.gz": megabyte * 3000,
        "one-string.gz": gzip.compress(b'{"content": "') + megabyte * 3000,
        "twice.gz": gzip.compress(megabyte * 3000),
        "zstd.eval": eval_log(zstd, 93, 3000 * 2**20),
        "deflate.eval": eval_log(deflated(3000), 8, 3000 * 2**20),
        "repeated.parquet": one_row(pyarrow.DictionaryArray.from_arrays([0] * 5000, [SPACES])),
        "nulls.parquet": one_row(pyarrow.nulls(10**7)),
    }
    aliases = "".join(f"a{n + 1}: &a{n + 1} {'[' * 100}*a{n}{']' * 100}\n" for n in range(30))
    others = {
        "lying-deflate.eval": eval_log(deflated(3000), 8, 100),
        "aliases.yaml": f"a0: &a0 [x]\n{aliases}".encode(),
        "many.zip": zipped({f"{n}.gz": megabyte * 60 for n in range(200)}),
        "lying.eval": eval_log(zstd, 93, 100),
        "bzip2.zip": zipped({"a.json": LOG}, zipfile.ZIP_BZIP2),
        "lzma.zip": zipped({"a.json": LOG}, zipfile.ZIP_LZMA),
        "deep.json": b"[" * 10**6,
        "deep.yaml": b"---\n" + b"- " * 10**5 + b"a",
    }
    said = refusals(tmp_path, too_large | others)
    for name in [*too_large, "many.zip/0.gz", "many.zip/199.gz"]:
        assert "unpacks to more than" in said[name]
    assert "checksum" in said["lying.eval"]
    assert all("bzip2 or LZMA" in said[name] for name in ("bzip2.zip", "lzma.zip"))
    assert all("128 levels" in said[name] for name in ("deep.json", "deep.yaml", "aliases.yaml"))
    assert "damaged" in said["lying-deflate.eval"]


def test_a_log_that_was_packed_twice_still_imports(load):
    for content in (gzip.compress(gzip.compress(LOG)), gzip.compress(zipped({"a": LOG}))):
        assert load(content)[0].run.title == "Hello"


def nested(levels, value, wrap):
    for _ in range(levels):
        value = wrap(value)
    return value


def holding(schema, **rest):
    return {"type": "object", "properties": {"q": schema}, **rest}


def chain(length, link):
    steps = {f"a{n + 1}": link({"$ref": f"#/$defs/a{n}"}) for n in range(length)}
    return holding({"$ref": f"#/$defs/a{length}"}, **{"$defs": {"a0": {"type": "integer"}, **steps}})


def test_no_schema_or_deep_argument_hangs_a_command_or_reaches_the_network(command, tmp_path):
    word = "a" * 60 + "!"
    history = [{"role": "user", "content": "Hello"}]
    for number, text in enumerate([json.dumps({"q": word, word: 1}), "[" * 5000, '{"q":' * 126 + "1" + "}" * 126]):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "f", "arguments": text}}
        result = {"role": "tool", "tool_call_id": f"c{number}", "content": text}
        history += [{"role": "assistant", "tool_calls": [call]}, result]
    history.append({"role": "assistant", "content": "Done"})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        schemas = [
            holding({"$ref": url}, **{"$schema": url, "$id": url}),
            holding({"allOf": [{"$ref": "#/properties/q"}] * 9}, **{"$ref": "#"}),
            chain(1500, lambda earlier: earlier),
            chain(40, lambda earlier: {"anyOf": [earlier] * 5, "properties": dict.fromkeys("abc", earlier)}),
            holding({"pattern": "^(?=(a|aa)+\\1$)", "default": word}, patternProperties={"^(a*)*$": {}}),
            nested(55, {"type": "integer"}, holding),
        ]
        rows = [
            {"model": "gpt-4o", "messages": history, "tools": [{"type": "function", "function": function}]}
            for function in ({"name": "f", "parameters": schema} for schema in schemas)
        ]
        (log := tmp_path / "log.json").write_text(json.dumps(rows))
        command("import", log)
        assert len(command("check", log, "--json")[0]) == len(schemas)
        assert any("$ref" in finding["message"] for finding in command("lint", log, "--json")[0])
        for format in ("html", "bundle", "csv", "requests"):
            assert command("export", "--format", format)[0]
        for row in command("list", "--json")[0]:
            replay = ["replay", row["id"], "--from", 4, "--api", "anthropic", "--model", "claude-sonnet-4-5"]
            assert command(*replay, "--dry-run", "--json")[0]["requests"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
