import json

import pytest

from storage.model import ToolResult, ToolSpec
from studio.analysis.evidence.effects import call_effect, failed, tool_writes
from studio.analysis.evidence.schemas import argument_problems, schema_problems


def test_problems_name_the_argument():
    schema = {"properties": {"rows": {"items": {"properties": {"n": {"type": "integer"}}}}}, "required": ["to"]}
    assert set(argument_problems(schema, {"rows": [{"n": "42"}]})) == {
        '"to" is a required property',
        'rows[0].n: "42" is not of type "integer"',
    }


def test_geminis_dialect_is_understood():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "ARRAY", "minItems": "1", "nullable": True}}}
    assert schema_problems(schema) == argument_problems(schema, {"type": None}) == []
    assert argument_problems(schema, {"type": []})


def test_a_reference_to_a_file_is_never_followed(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps({"type": "string"}))
    schema = {"$ref": (tmp_path / "schema.json").as_uri()}
    assert argument_problems(schema, 1) == []
    assert "not inside the schema" in schema_problems(schema)[0]


def test_a_recursive_schema_checks_its_children():
    schema = {"properties": {"n": {"type": "integer"}, "child": {"$ref": "#"}}}
    assert argument_problems(schema, {"child": {"child": {"n": "x"}}}) == [
        'child.child.n: "x" is not of type "integer"'
    ]


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"$ref": "#/$defs/d0", "$defs": DOUBLING}, {"pattern": r"^(?=a)(a+)+\1$"}]
)
def test_a_schema_that_would_never_finish_blames_nothing(schema):
    assert argument_problems(schema, "a" * 60 + "b") == []


@pytest.mark.parametrize("schema", [{"type": "dict"}, {"pattern": "("}, {"required": "a"}, [], "object"])
def test_a_broken_schema_has_problems_and_its_arguments_have_none(schema):
    assert schema_problems(schema)
    assert argument_problems(schema, {}) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Error: no seats", True),
        ("ValueError: bad", True),
        ("Payment failed: card expired", True),
        ('{"ok": false}', True),
        ('{"status": "error", "message": "no"}', True),
        ('{"output": "", "metadata": {"exit_code": 2}}', True),
        ("no such target\n[The command completed with exit code 2.]", True),
        ("<returncode>0</returncode>\nError: only a log line", False),
        ('{"error": null, "rows": []}', False),
        ('{"payment_id": "p1", "status": "failed"}', False),
        ("Error rate: 0.2%", False),
        ("error.log\nmain.py", False),
        ("1 failed: test_slug", False),
        ("", False),
    ],
)
def test_a_failure_is_recognised_without_a_flag(text, expected):
    assert failed(ToolResult("", "", text)) is expected


@pytest.mark.parametrize(
    ("name", "arguments", "effect"),
    [
        ("mcp__shop__cancelOrder", {}, "write"),
        ("order_status", {}, "read"),
        ("think", {}, "none"),
        ("gate", {}, "unknown"),
        ("str_replace_editor", {"command": "view"}, "read"),
        ("run_query", {"sql": "DELETE FROM a"}, "write"),
        ("http_request", {"method": "POST"}, "write"),
        ("bash", {"command": "cd a && git diff | grep '>' 2>/dev/null"}, "read"),
        ("bash", {"command": "python -m pytest -q 2>&1"}, "read"),
        ("bash", {"command": "echo a > b"}, "write"),
        ("bash", {"command": "./deploy"}, "write"),
        ("shell", {"command": ["bash", "-lc", "sed -i s/a/b/ f"]}, "write"),
        ("bash", {"command": "sleep 5"}, "none"),
    ],
)
def test_what_a_call_does_is_read_from_its_name_and_arguments(name, arguments, effect):
    assert call_effect(name, arguments) == effect


def test_a_projects_setting_beats_an_annotation_which_beats_the_name():
    spec = ToolSpec("delete_preview", raw={"annotations": {"readOnlyHint": True}})
    assert tool_writes(spec.name)
    assert not tool_writes(spec.name, spec)
    assert tool_writes(spec.name, spec, {spec.name: True})
