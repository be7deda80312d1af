"""Tells a request's body from what only travelled with it: headers, and the options of an SDK.

A tracer logs the arguments of the SDK's method, and some of those never reach the provider as fields.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from importers.values import as_dict, as_list, as_text, without
from importers.wire.common import Wire
from storage.model import Json, JsonObject

_OPTIONS = frozenset(
    {"timeout", "extra_headers", "extra_query", "extra_body"}
    # Those of the client itself, and of LiteLLM, which wrappers log with the call.
    | {"request_timeout", "max_retries", "num_retries", "headers", "default_headers", "organization"}
    | {"api_key", "api_base", "base_url", "api_version"}
)
# What is logged for an argument that was left at the SDK's "not given".
_NOT_GIVEN = re.compile(r"NOT_GIVEN|<(openai|anthropic)\.[\w.]*(Omit|NotGiven) object at \w+>")
# Names and dates. Anything else is no value of these headers, and could not be sent as one.
_HEADER_VALUE = re.compile(r"[\w.=;-]{1,100}", re.ASCII)
_MAX_HEADER_VALUES = 50


class Separated(NamedTuple):
    body: JsonObject
    options: tuple[str, ...]  # the logged keys that are not fields of the body


def separated(api: Wire, logged: JsonObject) -> Separated:
    options = tuple([key for key, value in logged.items() if _is_option(api, key, value)])
    if not options:
        return Separated(logged, ())
    extra = without(as_dict(logged["extra_body"]), api.HISTORY) if "extra_body" in options else {}
    return Separated(without(logged, *options) | extra, options)


def _is_option(api: Wire, key: str, value: Json) -> bool:
    if key == "extra_body" and as_dict(value).keys() == {"google"}:  # Gemini takes a field of this very name
        return False
    return key in _OPTIONS or key in api.CLIENT_OPTIONS or (type(value) is str and bool(_NOT_GIVEN.fullmatch(value)))


def kept_headers(api: Wire, sent: Json, logged: JsonObject) -> Mapping[str, str]:
    """Those that change the request's meaning, out of the HTTP headers `sent` and the options in `logged`."""
    if not sent and _OPTIONS.isdisjoint(logged) and logged.keys().isdisjoint(api.CLIENT_OPTIONS):
        return {}
    given = [(header, logged[key]) for key, header in api.CLIENT_OPTIONS.items() if header and key in logged]
    for headers in (logged.get("headers"), logged.get("extra_headers"), sent):
        given += as_dict(headers).items()
    kept: dict[str, list[str]] = {}
    for name, value in given:
        if (name := str(name).lower()) in api.HEADERS:
            values = [word.strip() for line in as_list(value) or [value] for word in as_text(line).split(",")]
            # The OAuth beta says how the caller signed in, and a replay brings a key of its own.
            kept.setdefault(name, []).extend(
                v for v in values if _HEADER_VALUE.fullmatch(v) and not v.startswith("oauth-")
            )
    return {name: ",".join(list(dict.fromkeys(values))[:_MAX_HEADER_VALUES]) for name, values in kept.items() if values}
