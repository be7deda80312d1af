"""An edit is shown as the change to make in the code, and as proven only if it was."""

import json

import pytest

from studio.replay.edits.model import Edits
from studio.replay.fix import FieldChange, Fix, changes_in
from studio.replay.playback.expectations import Expectation
from tests.strict_server import StrictServer, call
from tests.studio.replay import shop
from tests.studio.replay.rerun import booking

SCHEMA = shop.TOOLS[0]["function"]["parameters"]
ORDER_ID = "get_order: parameters.properties.order_id"


def schema(**properties):
    return {"tools": {"get_order": {"parameters": SCHEMA | {"properties": properties}}}}


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        (shop.CLEARER, [("get_order: description", "Looks things up.", "Returns one order by its id.")]),
        ({"tools": {"get_order": {"name": "find", "parameters": SCHEMA}}}, [("get_order: name", "get_order", "find")]),
        (schema(order_id={"type": "string", "description": "As A1."}), [(f"{ORDER_ID}.description", None, "As A1.")]),
        (schema(order_id={"type": "string", "default": None}), [(f"{ORDER_ID}.default", None, "null")]),
        ({"system": "Be brief."}, [("System prompt", None, "Be brief.")]),
        ({"results": {"2": "Open."}}, [("get_order: the result in message 2", "open", "Open.")]),
        ({"messages": {"0": "A1?"}}, [("Message 0 (user)", "Is order A1 open?", "A1?")]),
        (
            {"model": "gpt-5", "settings": {"temperature": None}},
            [("Model", "gpt-4o", "gpt-5"), ("Setting: temperature", "0.5", None)],
        ),
    ],
)
def test_only_the_fields_that_change_are_listed(load, edit, changes):
    [opened] = load(shop.cancellation(temperature=0.5))
    found = changes_in(Edits.from_json(edit), [(opened.run, opened.run.step(number)) for number in (2, 3)])
    assert found == [FieldChange(*change) for change in changes]


def test_whole_tools_the_order_of_parameters_and_rules_for_results_are_listed(load):
    tool = shop.tool("get_order", "Looks things up.", "a")
    tool["function"]["parameters"]["properties"]["b"] = {}
    [opened] = load(shop.cancellation(tools=[tool, *shop.TOOLS[1:]]))
    swapped = tool["function"]["parameters"] | {"properties": {"b": {}, "a": {"type": "string"}}}
    tools = {"get_order": {"parameters": swapped}, "search_help": None, "ask": {"description": "Asks."}}
    edits = Edits.from_json({"tools": tools, "trim_results": {"*": 500}, "keep_results": 1})
    order, removed, added, trimmed, pruned = changes_in(edits, [(opened.run, opened.run.step(2))])
    assert (order.old, order.new, removed.new, added.old) == ("a, b", "b, a", None, None)
    assert json.loads(removed.old)["name"] == "search_help" and json.loads(added.new)["description"] == "Asks."
    assert "500 tokens" in trimmed.new and "latest 1 result" in pruned.new


def test_a_text_cannot_break_out_of_its_block():
    text = Fix(True, "", [FieldChange("System\nprompt", "Same.\n-- old", "Same.\n```\n# New")]).as_markdown()
    assert text.endswith("## System prompt\n\n````diff\n Same.\n--- old\n+```\n+# New\n````\n")


def test_a_key_beside_the_change_is_not_handed_on():
    line = f"Call the API with sk-{'a1B2' * 10}."
    text = Fix(True, "", [FieldChange("System prompt", line, f"{line}\nBe brief.")]).as_markdown()
    assert "a1B2" not in text and "+Be brief." in text


@pytest.mark.parametrize(("script", "proven"), [(shop.persuadable, True), ([call("search_help", query="A1")], False)])
def test_the_command_says_whether_the_edit_is_proven(library, load, command, script, proven):
    with StrictServer(script) as server:
        options = {"edits": shop.CLEARER, "expect": Expectation.call("get_order"), "samples": 5}
        done = shop.replay(library, load(shop.looping())[0], server, **options)
    text, _ = command("diff", done.row.id)
    assert "-Looks things up.\n+Returns one order by its id." in text and ("not proven" not in text) == proven
    assert command("diff", done.row.id, "--json")[0]["proven"] == proven


def test_a_rerun_has_a_diff_too(library, command, tmp_path):
    (edits := tmp_path / "edits.json").write_text(json.dumps(booking.ISO))
    with booking.HoldingServer(booking.Model()) as server:
        recorded = booking.record(library, server, booking.agent())
        options = ["--upstream", server.url(), "--edits", edits, "--samples", 1, "--yes", "--json"]
        rerun, _ = command("rerun", recorded, *options, "--", *booking.agent())
    found, _ = command("diff", rerun["id"], "--json")
    assert [change["field"] for change in found["changes"]] == ["book: name", "book: description"]
    assert found["evidence"].startswith("This edit is not proven. Reruns of the agent")
