from studio.replay.edits.model import Edits
from studio.replay.rerun.requests import Request
from studio.replay.rerun.wire_edits import WireEdits


def body(system, tool, *thoughts):
    messages = [{"role": "user", "content": "Book Ada."}]
    for thought in thoughts:
        thinking = {"type": "thinking", "thinking": thought, "signature": f"signed {thought}"}
        use = {"type": "tool_use", "id": thought, "name": "book", "input": {}}
        result = {"type": "tool_result", "tool_use_id": thought, "content": "Done."}
        messages += [{"role": "assistant", "content": [thinking, use]}, {"role": "user", "content": [result]}]
    tools = [{"name": tool, "description": "Does it.", "input_schema": {"type": "object"}}]
    return {"model": "claude-opus-5-1", "max_tokens": 9, "system": system, "tools": tools, "messages": messages}


def applied(edits, at_fork, later):
    fork = Request.sent("anthropic", at_fork)
    wire_edits = WireEdits(Edits.from_json(edits), fork, fork)
    return wire_edits.applied(Request.sent("anthropic", later), later, wire_edits.reasoning_lost(at_fork)).request


def test_after_a_hand_off_the_other_agent_keeps_its_prompt_and_reads_the_new_name():
    edits = {"system": "Be brief.", "tools": {"book": {"name": "book_visit"}}}
    sent = applied(edits, body("You book.", "book"), body("You bill.", "bill", "a"))
    assert (sent["system"], sent["messages"][1]["content"][1]["name"]) == ("You bill.", "book_visit")


def test_only_the_thinking_whose_signature_the_edit_breaks_is_left_out():
    at_fork, later = body("You book.", "book", "recorded"), body("You book.", "book", "recorded", "new")
    sent = applied({"system": "Be brief."}, at_fork, later)
    assert [[block["type"] for block in sent["messages"][at]["content"]] for at in (1, 3)] == [
        ["tool_use"],
        ["thinking", "tool_use"],
    ]
    assert applied({}, at_fork, later) is later
