"""What a span says about its whole run: the user, the version, the task, a team's own attributes, and scores."""

import re
from functools import lru_cache

from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_name, parsed
from storage.model import Json, JsonObject

_MAX_CHARS = 2000
_PREFIX = re.compile(
    r"(metadata|langfuse\.trace\.metadata|langsmith\.metadata|ai\.telemetry\.metadata|traceloop\.association\.properties)\."
)
_ON_ANY_SPAN = re.compile(
    r"(langfuse\.|app\.)?(user|user[._]id|session[._]id|version|release|environment|task|task[._]id|trace\.tags)"
    r"|enduser\.id|gen_ai\.agent\.version"
)
# The names of OpenTelemetry's conventions and of instrumentations. Any other is a team's own.
_STANDARD = re.compile(
    r"(tracer|gen_ai|llm|ai|input|output|tool|embedding|retrieval|openinference|openai|anthropic|gcp|aws|mlflow|"
    r"langfuse|langsmith|traceloop|logfire|pydantic_ai|litellm|otel|span|internal|telemetry|process|host|os|container|"
    r"k8s|thread|code|exception|error|http|url|db|net|network|server|client|rpc|user_agent|operation|resource|graph|"
    r"sampler|service\.instance)(\.|$)|metadata$|(request|response)_data$|final_result$|all_messages|model_request_"
)
_METADATA_KEYS = ("metadata", "langfuse.trace.metadata")
_SCORE_NAME = "gen_ai.evaluation.name"
_BOOKKEEPING = re.compile(r"ls_|langsmith_|langchain_|langgraph_|checkpoint_", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z0-9]{16,}")
_OPAQUE = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z]).*")
_NAMES_AN_ID = re.compile(r"(?:[._]id|Id|user|version|release|revision|commit|sha|task)$")
# On one step, these say how that step went.
_VERDICTS = ("outcome", "reward", "success", "passed", "resolved")


def _is_tag(key: str, value: Json) -> bool:
    """An opaque value may be a credential, so it is kept only under a name that says what it is."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items) or not 0 < len(str(value)) <= _MAX_CHARS:
        return False
    return bool(_NAMES_AN_ID.search(key)) or not any(_OPAQUE.fullmatch(word) for word in _WORD.findall(str(value)))


def own_attributes(attributes: JsonObject) -> JsonObject:
    return {key: value for key, value in attributes.items() if not _STANDARD.match(key) and _is_tag(key, value)}


def without_bookkeeping(metadata: JsonObject) -> JsonObject:
    return {key: value for key, value in metadata.items() if not _BOOKKEEPING.match(key)}


@lru_cache(maxsize=1024)
def _may_hold_tags(names: tuple[str, ...], is_root: bool) -> bool:
    return any(
        name in (*_METADATA_KEYS, _SCORE_NAME)
        or _ON_ANY_SPAN.fullmatch(name)
        or _PREFIX.match(name)
        or (is_root and not _STANDARD.match(name))
        for name in names
    )


def of(span: Span) -> JsonObject:
    if not (span.events or _may_hold_tags(span.single_names, span.parent is None)):
        return {}
    attributes = {key: span.attributes[key] for key in span.single_names if not key.startswith("llm.")}
    is_run = span.parent is None and span.kind not in ("model", "tool")
    tags = own_attributes(attributes) if span.parent is None else {}
    tags |= {key: value for key, value in attributes.items() if _ON_ANY_SPAN.fullmatch(key)}
    tags = {key: value for key, value in tags.items() if not _PREFIX.match(key)}
    tags |= {key[found.end() :]: value for key, value in attributes.items() if (found := _PREFIX.match(key))}
    for key in _METADATA_KEYS:
        tags |= as_dict(parsed(attributes.get(key)))
    tags = {key: value for key, value in without_bookkeeping(tags).items() if is_run or key not in _VERDICTS}
    for fields in (attributes, *span.events):
        if name := as_name(fields.get(_SCORE_NAME)):
            tags[name] = fields.get("gen_ai.evaluation.score.value", fields.get("gen_ai.evaluation.score.label"))
    return {key: value for key, value in tags.items() if _is_tag(key, value)}
