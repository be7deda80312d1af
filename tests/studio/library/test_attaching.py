import json

from storage.model import Supplied, ToolSpec
from studio.library import attaching
from tests.logs import TOOLS, calls, result, says, user
from tests.studio.intake.logs import pairs


def tools(*names):
    return Supplied(tuple(ToolSpec(name, "", {"type": "object"}) for name in names))


def run(*names):
    return {
        "messages": [
            user(" ".join(["Go", *names])),
            *(m for name in names for m in (calls(name), result("ok"))),
            says("Done"),
        ]
    }


def test_tools_fit_the_file_whose_calls_they_define_even_where_one_run_tells_nothing(library, load):
    airline = load(
        [run("get_user", "book", "book"), run("get_user"), run("made_up"), run("book"), run()], "airline.json"
    )
    coding = load([run("Bash", "Read", "Bash"), run("get_user", "get_user")], "coding.json")
    logged = load(run("get_order") | {"tools": TOOLS}, "logged.json")
    silent = load({"system": "Be brief.", "messages": [user("Hi"), says("Hello")]}, "other-format.json")
    ids = [opened.row.id for opened in (*airline, *coding, *logged, *silent)]

    def fitting(offered):
        return [target.file for target in attaching.targets(library, ids, offered) if target.fits]

    assert fitting(tools("get_user", "book")) == ["airline.json"] * 5
    assert fitting(tools("get_user", "return_item")) == []
    assert logged[0].row.id not in [target.id for target in attaching.targets(library, ids, tools("get_order"))]


def test_a_replacement_is_known_for_one_and_undo_restores_each_transcript(library, load):
    first, second, third = ids = [opened.row.id for opened in load([run("book"), run("book", "book"), run()])]
    library.attach([first], tools("book", "cancel"))
    targets = attaching.targets(library, ids, tools("book"))
    assert [target.replaces for target in targets] == [True, False, False]
    attaching.attach(library, targets)
    library.attach([third], tools("later"))
    attaching.undo(library, targets)
    attached = [[tool.name for tool in library.stored(id)[1].supplied.tools] for id in (first, second, third)]
    assert attached == [["book", "cancel"], [], ["later"]]


def test_the_command_leaves_out_another_agents_runs_and_says_what_it_replaces(library, load, command, tmp_path):
    [shop], [coding] = load([run("get_order")], "shop.json"), load([run("Bash", "Read")], "coding.json")
    (path := tmp_path / "tools.json").write_text(json.dumps(TOOLS))

    def attached():
        return [len(library.stored(opened.row.id)[1].supplied.tools) for opened in (shop, coding)]

    library.attach([shop.row.id], tools("get_order", "refund"))
    out, err = command("attach", "--tools", path, "--json")
    assert (out, attached()) == ({"transcripts": [shop.row.id]}, [1, 0])
    assert "1 transcript in coding.json, where most calls go to others (Bash and Read)" in err
    assert "This replaces the 2 tools attached to 1 transcript (shop.json)." in err
    assert "Updated 0" in command("attach", "--tools", path)[0]
    command("attach", coding.row.id, "--tools", path)
    assert attached() == [1, 1]


def test_a_prompt_goes_only_where_it_is_used(library, load):
    bare, own = load([run(), {"messages": [{"role": "system", "content": "Be brief."}, *run()["messages"]]}])
    ids, prompt = [bare.row.id, own.row.id], Supplied(system="Be kind.")
    assert [target.id for target in attaching.targets(library, ids, prompt)] == ids[:1]
    library.attach(ids, prompt)
    assert [attaching.used_parts(library.open(id).run) for id in ids] == [{"system"}, set()]


def test_what_was_attached_after_the_user_looked_is_not_overwritten(library, load):
    first, second = ids = [opened.row.id for opened in load([run("book"), run("book", "book")])]
    with_model = attaching.targets(library, ids, Supplied(model="gpt-4o"))
    with_tools = attaching.targets(library, ids, tools("book"))
    library.attach([second], tools("book", "later"))

    def supplied():
        return [library.stored(id)[1].supplied for id in ids]

    assert (attaching.attach(library, with_tools), attaching.attach(library, with_model)) == ({first}, {first, second})
    both = [tools("book"), tools("book", "later")]
    assert supplied() == [Supplied(each.tools, model="gpt-4o") for each in both]
    attaching.undo(library, with_tools)
    assert supplied() == [Supplied(model="gpt-4o"), Supplied(both[1].tools, model="gpt-4o")]


def test_a_prompt_given_at_import_is_searched_only_where_it_is_used(command, tmp_path):
    own = [{"role": "system", "content": "Be brief."}, *run()["messages"]]
    (prompt := tmp_path / "prompt.txt").write_text("Never mention quokkas.")
    (folder := tmp_path / "logs").mkdir()
    for name, log in {"bare": run(), "own": {"messages": own}, "calls": list(pairs(own, "run"))}.items():
        (folder / f"{name}.json").write_text(json.dumps(log))
    for status in ("imported", "unchanged"):
        files = command("import", folder, "--system", prompt, "--json")[0]["files"]
        assert [file["status"] for file in files] == [status] * 3
        found = command("list", "--search", "quokkas", "--json")[0]
        assert [row["file"] for row in found] == [str(folder / "bare.json")]


def test_an_import_tells_of_the_file_that_its_tools_do_not_fit(command, tmp_path):
    (path := tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    own_tools = [{"type": "function", "function": {"name": "Bash"}}]
    logs = {
        "shop": run("get_order"),
        "coding": run("Bash"),
        "logged": run("Bash") | {"tools": own_tools},
        "chat": run(),
    }
    for name, log in logs.items():
        (tmp_path / name).write_text(json.dumps(log))
    files = command("import", *(tmp_path / name for name in logs), "--tools", path, "--json")[0]["files"]
    assert [file["path"] for file in files if "--clear" in str(file["messages"])] == [str(tmp_path / "coding")]
