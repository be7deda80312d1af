"""Well-designed tool lists in four styles. All are synthetic."""

import pytest

from tests.studio.analysis.lint.builders import linted, schema, text, tool

LIMIT = {"type": "integer", "description": "Rows per page.", "minimum": 1, "maximum": 25}

SUPPORT = [
    tool(
        "find_customer",
        "Find customers by name or email. Returns at most 5, each with its customer_id. Use it first. "
        "For a customer's purchases, use list_customer_orders.",
        name_or_email=text("A full name or an email address."),
    ),
    tool(
        "list_customer_orders",
        "List one customer's orders, newest first, with a total and a cursor. For line items use get_order.",
        ["status", "placed_after", "cursor"],
        customer_id=text("From find_customer."),
        status=text("Keep only orders in this state.", enum=["open", "shipped", "refunded"]),
        placed_after=text("The earliest date, as YYYY-MM-DD in UTC."),
        cursor=text("From the previous page."),
    ),
    tool("get_order", "Line items, payments and tracking of one order.", order_id=text("As printed on the receipt.")),
    tool(
        "prepare_refund",
        "Work out a refund and return a token for commit_refund. Moves no money.",
        order_id=text("From list_customer_orders."),
        amount_cents={"type": "integer", "description": "How much, in euro cents."},
    ),
    tool(
        "commit_refund",
        "Pay a prepared refund once the customer agrees. Cannot be undone. Safe to retry with the same token.",
        token=text("From prepare_refund."),
    ),
]

CODING = [
    {"name": name, "description": description, "input_schema": schema(properties)}
    for name, description, properties in [
        ("read_file", "Up to 400 numbered lines of a text file.", {"path": text("Relative to the root.")}),
        (
            "write_file",
            "Create a file, or replace all of it. For small changes use edit_file.",
            {"path": text("Where.")},
        ),
        (
            "edit_file",
            "Replace one exact passage of an existing file.",
            {"path": text("Where."), "old": text("Exact.")},
        ),
        ("grep", "Lines that match a regular expression, at most 100, with a count.", {"pattern": text("RE2 syntax.")}),
        ("glob", "Paths that match a wildcard, at most 200, newest first.", {"pattern": text("Such as **/*.py.")}),
        ("bash", "Run a command in a container with no network. Killed after 120 s.", {"command": text("One line.")}),
    ]
]

TRACKER = {
    "tools": [
        {"name": name, "description": description, "inputSchema": schema(properties, ["limit"]), "annotations": hints}
        for name, description, properties, hints in [
            (
                "searchTasks",
                "Full-text search over task titles and bodies. Gives each task's id, title and owner.",
                {"query": text("Plain words."), "limit": LIMIT},
                {"readOnlyHint": True},
            ),
            (
                "getTask",
                "The whole of one task, with its comments and history.",
                {"taskId": text("The id of the task.", format="uuid")},
                {"readOnlyHint": True},
            ),
            (
                "createTask",
                "Open a new task in the team's inbox and return its id.",
                {"title": text("One line."), "due": text("The due date.", format="date")},
                {"destructiveHint": False},
            ),
            (
                "deleteTask",
                "Move a task to the trash, from which it can be restored for 30 days.",
                {"taskId": text("The id of the task.", format="uuid")},
                {"destructiveHint": True},
            ),
        ]
    ]
}

WEATHER = [
    {
        "type": "function",
        "name": name,
        "description": description,
        "strict": True,
        "parameters": {
            **schema(
                {"city": text("City and country."), "unit": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]}}
            ),
            "additionalProperties": False,
            "$defs": {"Unit": {"type": "string", "enum": ["celsius", "fahrenheit"]}},
        },
    }
    for name, description in [
        ("get_current_weather", "Temperature, wind and rain measured in a city in the current hour."),
        ("get_weather_forecast", "Temperature, wind and rain forecast for a city, for each of the next seven days."),
    ]
]


@pytest.mark.parametrize("tools", [SUPPORT, CODING, TRACKER, WEATHER], ids=["chat", "anthropic", "mcp", "responses"])
def test_a_well_designed_list_gets_no_warning(tools):
    findings = linted(tools, system="Today is 2026-05-03. Ask before you change anything.")
    assert [finding for finding in findings if finding.severity != "note"] == []
