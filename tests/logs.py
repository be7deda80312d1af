"""Small synthetic logs in OpenAI's chat shape."""

import json

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_order",
            "description": "Returns one order by the id on the customer's receipt.",
            "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
        },
    }
]


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(name, call_id="call_1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


def result(text, call_id="call_1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def conversation(order="A100", status="shipped"):
    return [
        {"role": "system", "content": "You answer questions about orders."},
        user(f"Where is order {order}?"),
        calls("get_order", order_id=order),
        result(json.dumps({"order_id": order, "status": status})),
        says(f"It has {status}."),
    ]


def exchanges(messages, model="gpt-4o", tools=TOOLS, name="r"):
    """The request log of a conversation: one record for each assistant turn."""
    return [
        {
            "request": {"model": model, "messages": messages[:index], "tools": tools},
            "response": {
                "id": f"{name}{index}",
                "model": model,
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100 * index, "completion_tokens": 10},
            },
        }
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
