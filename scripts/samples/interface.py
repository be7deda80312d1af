"""The agent's system prompt and tools, with the defects that such lists tend to have."""

SYSTEM = """You are the support agent of Fernhollow Outfitters, an online shop for outdoor gear.
Be brief and friendly. Check the facts with your tools before you answer, and get the customer's agreement \
before you change an order.
Damaged or wrong items are refunded in full within 60 days of delivery. Orders can be cancelled until they ship.
Only use get_data if the customer is a business account. If you cannot solve a problem, escalate it."""


def _tool(name, description, required, /, **properties):
    schema = {"type": "object", "properties": properties, "required": required.split()}
    return {"name": name, "description": description, "parameters": schema}


def _text(description="", **more):
    return {"type": "string", **({"description": description} if description else {}), **more}


_ORDER = _text("Order number, such as FH-10000.")
_FIRST = [
    _tool("search", "Search for information.", "query", query=_text()),
    _tool("lookup", "Look up information.", "query", query=_text()),
    _tool(
        "get_order",
        "Get one order's items, status, payment and tracking number. Use it when you have the order number.",
        "order_id",
        order_id=_ORDER,
    ),
    _tool(
        "list_orders",
        "List the orders of a customer, newest first.",
        "customer_id",
        customer_id=_text("The customer_id returned by lookup."),
        status=_text("One of processing, shipped, delivered or cancelled."),
    ),
    _tool(
        "track_shipment",
        "Get the carrier's latest scan of a shipped parcel. Not for orders that are still processing.",
        "tracking_number",
        tracking_number=_text("The tracking_number returned by get_order."),
    ),
    _tool("reschedule_delivery", "Reschedule a delivery.", "order_id date", order_id=_ORDER, date=_text("New date.")),
    _tool(
        "issue_refund",
        "Refund all or part of a delivered order to the original payment method.",
        "order_id amount reason",
        order_id=_ORDER,
        amount={"type": "number"},
        reason=_text(enum=["damaged", "wrong_item", "late", "other"]),
    ),
    _tool(
        "cancel_order",
        "Cancel an order that has not shipped. This cannot be undone.",
        "order_id confirm",
        order_id=_ORDER,
        confirm={"type": "boolean", "description": "Must be true."},
    ),
    _tool(
        "manage_membership",
        "Manage a customer's Trail Club membership.",
        "customer_id action",
        customer_id=_text("The customer_id returned by lookup."),
        action=_text(enum=["pause", "resume", "change_plan", "cancel"]),
        months={"type": "integer", "description": "Only when action is pause."},
        plan=_text("Required if action is change_plan."),
    ),
    _tool("get_invoice", "Get the tax invoice of an order as a link.", "ledger_id", ledger_id=_text("Internal id.")),
    _tool("get_data", "Runs a query on the warehouse database.", "sql", sql=_text("A SQL SELECT statement.")),
    _tool(
        "escalate_to_human",
        "Open a ticket for a person to answer by email. Use it when no other tool can solve the problem.",
        "summary",
        summary=_text("What the customer needs and what you have tried."),
    ),
]
_RESCHEDULE_REWRITTEN = _tool(
    "reschedule_delivery",
    "Move the delivery of a shipped order to a later day, Monday to Saturday. Not for delivered orders.",
    "order_id date",
    order_id=_ORDER,
    date=_text("The new delivery day as YYYY-MM-DD.", format="date"),
)


def tools(version):
    """Version 2 differs in `reschedule_delivery` alone."""
    changed = {"reschedule_delivery": _RESCHEDULE_REWRITTEN} if version == 2 else {}
    return [changed.get(tool["name"], tool) for tool in _FIRST]
