import json

from tests.logs import TOOLS, conversation, exchanges, lines, says, user


def test_import_list_show_verify_and_delete(studio, tmp_path):
    (log := tmp_path / "log.jsonl").write_text(lines(exchanges(conversation())))
    (empty := tmp_path / "empty.json").touch()

    good, bad = studio("import", log, empty, "--json", status=1).json["files"]
    assert [good[key] for key in ("status", "transcripts", "decisions", "tool_calls", "tool_results")] == [
        "imported",
        1,
        2,
        1,
        1,
    ]
    assert [path.name for path in tmp_path.glob("studio.db*")] == ["studio.db"]
    assert bad["status"] == "refused" and "empty.json" in bad["messages"][0]

    [listed] = studio("list", "--search", "order A100", "--json").json
    assert (listed["title"], listed["input_tokens"], listed["output_tokens"]) == ("Where is order A100?", 600, 20)
    assert round(listed["cost_usd"], 6) == 0.0017

    shown = studio("show", listed["id"], "--json").json
    assert [(d["number"], d["fidelity"]) for d in shown["decisions"]] == [(1, "recorded"), (2, "recorded")]
    [cost] = shown["tool_results"]
    assert (cost["tool"], cost["decision"], cost["message_index"], cost["rereads"]) == ("get_order", 1, 3, 1)

    assert studio("verify", "--json").json == {"ok": True, "problems": []}
    assert "Deleted 1 transcript" in studio("delete", listed["id"]).stdout
    assert "no transcript" in studio("show", listed["id"], status=1).stderr


def test_importing_again_attaches_tools_and_a_prompt(studio, library, tmp_path):
    (log := tmp_path / "log.json").write_text(json.dumps(conversation()[1:]))
    (tools := tmp_path / "tools.json").write_text(json.dumps(TOOLS), "utf-16")
    (prompt := tmp_path / "prompt.txt").write_bytes("Be brief.\r\nBe kind.".encode("utf-8-sig"))
    studio("import", log)
    studio("import", log, "--tools", tools, "--system", prompt)

    [listed] = studio("list", "--json").json
    run = library.open(listed["id"]).run
    request = run.request(run.step(1))
    assert (request["tools"], request["messages"][0]["content"]) == (TOOLS, "Be brief.\nBe kind.")
    assert (listed["input_tokens"], listed["cost_usd"]) == (None, None)


def test_a_transcript_cannot_drive_the_terminal(studio, load, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    load([user("\x1b[2Jwiped 退款 \ud800"), says("Hi")])
    assert r"\x1b[2Jwiped \u9000\u6b3e \ud800" in studio("list").stdout


def test_wrong_use_exits_with_2(studio):
    assert "Missing argument" in studio("show", status=2).stderr


def test_the_airline_runs(studio, library, corpus):
    folder = corpus / "tau-bench"
    studio("import", folder / "gpt-4o-airline.json", "--tools", folder / "airline-tools.json")
    runs, listed = json.loads((folder / "gpt-4o-airline.json").read_bytes()), studio("list", "--json").json

    assert [row["source_id"] for row in listed] == [f"{run['task_id']}-{run['trial']}" for run in runs]
    stored = library.each(row["id"] for row in listed)
    assert [[message.raw for message in opened.run.messages] for opened in stored] == [run["traj"] for run in runs]

    shown = studio("show", next(row["id"] for row in listed if row["source_id"] == "9-2"), "--json").json
    cost = next(cost for cost in shown["tool_results"] if cost["message_index"] == 15)
    assert (cost["tool"], cost["tokens"], cost["rereads"]) == ("search_onestop_flight", 1447, 23)
    loop = next(f for f in shown["findings"] if f["rule"] == "loop" and f["tool"] == "book_reservation")
    assert {48, 60} <= set(loop["message_indexes"])


def test_a_mistyped_database_id_or_project_is_not_a_success(studio, load, tmp_path):
    [opened] = load(conversation())
    typo = tmp_path / "typo.db"
    assert "no database" in studio("backup", tmp_path / "copy.db", "--db", typo, status=1).stderr
    assert "no database" in studio("verify", "--db", typo, status=1).stdout
    assert not typo.exists()
    assert "typo" in studio("attach", "--model", "m", "--project", "typo", status=1).stderr
    assert studio("delete", opened.row.id, "--project", "other", "--json", status=1).json["deleted"] == 0
    assert studio("delete", opened.row.id, "nope", "--json", status=1).json["unknown"] == ["nope"]


def test_what_was_attached_is_marked_and_can_be_taken_off(studio, load, tmp_path):
    [opened] = load(conversation()[1:])
    (tmp_path / "prompt.txt").write_text("Be brief.")

    def supplied():
        return studio("show", opened.row.id, "--json").json["decisions"][0]["supplied"]

    studio("attach", "--system", tmp_path / "prompt.txt", "--model", "gpt-4o")
    assert supplied() == ["system", "model"]
    studio("attach", "--clear", "--model", "gpt-4o")
    assert supplied() == ["model"]


def test_a_masked_bundle_that_comes_home_adds_nothing(studio, load, tmp_path):
    load([user("My key is sk-proj-quokka1234567890ABCDEF"), says("Noted.")])
    studio("export", "-o", tmp_path / "out.jsonl")
    assert "quokka" not in (tmp_path / "out.jsonl").read_text()
    assert studio("import", tmp_path / "out.jsonl", "--json").json["files"][0]["status"] == "unchanged"
