"""Tools in namespaces. Each goes by its own name, and by `namespace.name` where two would otherwise share one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from storage.model import Message, ToolCall, ToolSpec

_DEFAULT = ("", "functions")  # the second is OpenAI's name for no namespace


def named_apart(specs: list[ToolSpec]) -> list[ToolSpec]:
    if not any(spec.namespace for spec in specs):
        return specs
    namespaces = defaultdict(set)
    for spec in specs:
        namespaces[spec.name].add(spec.namespace)
    return [
        replace(spec, name=f"{spec.namespace}.{spec.name}")
        if len(namespaces[spec.name]) > 1 and spec.namespace not in _DEFAULT
        else spec
        for spec in specs
    ]


def own_name(tool: ToolSpec | ToolCall) -> str:
    """As it is written within its namespace."""
    return tool.name.removeprefix(f"{tool.namespace}.") if tool.namespace else tool.name


def named_as_offered(call: ToolCall, offered: Mapping[str, ToolSpec]) -> ToolCall:
    """The call under the name that its tool has among `offered`. One into the wrong namespace matches none."""
    if call.namespace in _DEFAULT:
        return call
    name = own_name(call)
    qualified, namesake = f"{call.namespace}.{name}", offered.get(name)
    # A definition that the user supplied has no namespace.
    if qualified in offered or (namesake and namesake.namespace not in (call.namespace, "")):
        name = qualified
    return call if name == call.name else replace(call, name=name)


def with_calls_named(message: Message, offered: Mapping[str, ToolSpec]) -> Message:
    if not any(call.namespace for call in message.calls):
        return message
    parts = (named_as_offered(part, offered) if isinstance(part, ToolCall) else part for part in message.parts)
    return replace(message, parts=tuple(parts))
