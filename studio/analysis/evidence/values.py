"""The single values inside a call's arguments."""

from storage.model import Json


def leaves(value: Json, path: str = "", key: str = "") -> list[tuple[str, str, Json]]:
    """Each scalar with its path, such as `flights[0].date`, and the nearest key above it."""
    found: list[tuple[str, str, Json]] = []
    if isinstance(value, dict):
        for name, item in value.items():
            inner = f"{path}.{name}" if path else name
            found += leaves(item, inner, name) if type(item) in (dict, list) else [(inner, name, item)]
    elif isinstance(value, list):
        for position, item in enumerate(value):
            found += leaves(item, f"{path}[{position}]", key)
    else:
        found.append((path, key, value))
    return found
