"""When two calls ask the same thing, and two results say the same thing."""

import json
import re
from functools import lru_cache

from importers.values import as_dict, dig, parsed
from storage.gaps import MASKED_KEY
from storage.model import Json, JsonObject
from studio.analysis.evidence.steps import Step
from studio.analysis.evidence.values import leaves
from studio.analysis.evidence.vocabulary import is_idempotency_key, word_set, words

_COMPARED_CHARS = 20_000

_ONE_OFF = word_set("send pay charge refund transfer withdraw book order purchase buy email invite notify post publish")
_COMMENTARY = frozenset(("thought", "reasoning", "explanation", "justification", "attempt", "trace_id", "timestamp"))

_CLOCK = r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.,]{0,14}(?:z|[+-]\d\d:?\d\d)?"
_CLOCK += r"|\d\d?:\d\d:\d\d[\d.]{0,10}|1[5-9]\d{8}[\d.]{0,10}\b"
_BOOKKEEPING = (
    r"(?:pid|process|trace|span|req|request|correlation|incident|chunk|ray|nonce|etag|duration|elapsed|took|latency"
    r"|rate.?limit\w{0,12}|uptime|timestamp|ts|attempt|(?:wall|server|response|query|exec\w{0,6})[ _]?time"
    r"|(?:checked|served|generated|fetched|retrieved)[ _]?(?:at|by|in)|(?:[a-z]{1,12}_)?(?:ms|millis))"
    r"(?:[ _-]?(?:id|ms|s|secs?|seconds))?\b[\"':=# _-]{1,5}(?:[a-z_-]{0,20}\d[\w.:+-]{0,60}|[a-f]{4,12}\b)"
)
_DURATION = r"\d[\d.]{0,12} ?(?:ms|µs|s|secs?|seconds|milliseconds)\b(?! (?:left|remain|to go))|\d+ ?[a-z]+ ago"
_WHO_ANSWERED = r'(?:replica|worker|shard|pod|edge|backend|cache|(?:served|handled)_?by)": "[\w.-]{1,40}(?=")'
_SYSLOG = r"(?<=[a-z]\[)\d{3,7}(?=\])"
# A time that says how far something has got, or has to go.
_PROGRESS = r"(?:[a-z]{1,20}_)?(?:eta|remaining|left|lag|behind|until|through|up.to)(?:_ms)?\b\W{1,4}\d[\w:.-]{0,30}"
_PROGRESS += r"|\d[\d:.]{0,12} ?s? ?(?:of|/) ?\d[\d:.]{0,12}"
_VOLATILE = re.compile(rf"\b(?:({_PROGRESS})|{_CLOCK}|{_BOOKKEEPING}|{_DURATION}|{_WHO_ANSWERED}|{_SYSLOG})")
_OPAQUE = re.compile(r"\b(?=[a-z_-]{0,40}\d)(?:[\w-]{5,80}|[a-z]\w{3})")
_QUOTED = re.compile(r"""'[^']{1,80}'|`[^`]{1,80}`|(?<=: )\w{1,80}(?="|$)""")
TOKEN = re.compile(r"[\w.-]+")
_VARIABLE = re.compile(r'(?<![\w.-])[a-z_.-]*+\d[\w.-]*|(?<=["_]id": ")[\w.-]+')
_NAMES_AN_ID = re.compile(r"(?:id|no\.?|number|ref|reference|confirmation|ticket|order|receipt|job|issue)$")


def canonical(value: Json) -> Json:
    if type(value) is str:
        return re.sub(r"^(?:\./)+(?=\S+$)", "", value) if value[:2] == "./" else value
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in sorted(value.items()) if item is not None}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@lru_cache(maxsize=4096)
def _is_incidental(key: str) -> bool:
    return key in _COMMENTARY or is_idempotency_key(key)


def essentials(step: Step) -> Json:
    """The arguments without what cannot change the answer: order, nulls, defaults, commentary and one-off keys."""
    if not isinstance(step.arguments, dict):
        return step.arguments
    kept: JsonObject = canonical(step.arguments)
    described = as_dict(dig(step.tool.parameters, "properties")) if step.tool else {}
    for key in list(kept):
        is_comment = _is_incidental(key) or (key == "description" and "command" in kept)
        if (is_comment and len(kept) > 1) or kept[key] == as_dict(described.get(key)).get("default"):
            del kept[key]
    return kept


def call_key(step: Step) -> str:
    """Equal for calls that ask the same. Spelling and order count only where they could be an edit."""
    if MASKED_KEY in step.action.call.arguments:  # different secrets look alike
        return f"{step.name} {step.message}"
    given = essentials(step)
    return f"{step.name} {_loosely(given) if step.effect in ('read', 'unknown') or is_one_off(step) else given}"


def _loosely(value: Json) -> str:
    if isinstance(value, str):
        return "".join(value.casefold().replace('"', "").split()).rstrip(".!?/")
    if isinstance(value, dict):
        return " ".join([f"{key}={_loosely(item)}" for key, item in value.items()])
    return " ".join(sorted(map(_loosely, value))) if isinstance(value, list) else repr(value)


def is_one_off(step: Step) -> bool:
    """Whether doing it twice does it twice, whatever the tool answers."""
    return step.effect == "write" and not _ONE_OFF.isdisjoint(words(step.name))


def gist(step: Step) -> str:
    """The result without clocks, durations and request ids. Other numbers stay: they may be the progress."""
    text, answer = step.text, step.action.answer
    if answer and answer.result.attachments:
        return f"{text}{hash(repr(answer.result.attachments))}"
    if len(text) > _COMPARED_CHARS:
        return text
    if isinstance(body := parsed(text), dict | list):
        text = json.dumps(body, sort_keys=True, ensure_ascii=False)
    steady = _VOLATILE.sub(lambda found: found[0] if found[1] else "~", text.lower())
    if step.failed:
        steady = _OPAQUE.sub(lambda found: found[0] if found[0] in step.action.call.arguments.lower() else "~", steady)
    # Where the clock is all there is, it is the answer.
    only_clock = len(steady) < 24 and steady.count("~") == 1 and re.search("time|clock|now|date", step.name.lower())
    return text if only_clock or not steady.strip("~ \n") else " ".join(steady.split())


def without_echoes(step: Step) -> str:
    """The gist of an error, less what it quotes from the call."""
    sent = step.action.call.arguments.lower()
    text = _QUOTED.sub(lambda found: "0" if found[0].strip("'`") in sent else found[0], gist(step))
    for _, _, value in leaves(step.arguments)[:50]:
        if isinstance(value, str) and 2 < len(value) < 300 and (echo := " ".join(value.lower().split())) in text:
            text = re.sub(rf"(?<!\w){re.escape(echo)}(?!\w)", "0", text) if echo else text
    return text


def shape(text: str) -> str:
    """A gist without any of its numbers and ids."""
    return text if len(text) > _COMPARED_CHARS else _VARIABLE.sub("#", text)


def has_new_id(earlier: str, later: str) -> bool:
    """Whether two gists of one shape name different records, as two receipts do."""
    before, after = TOKEN.findall(earlier), TOKEN.findall(later)
    return any(
        old != new
        and (
            _NAMES_AN_ID.search(label)
            or re.search(r"^[a-z].*\d|\d[a-z]+\d", new[:80])
            or (old.isdecimal() and len(old) in range(3, 19) and new == str(int(old) + 1))
            or f"#{new}" in later
            or (f"{label}/{new}" in later and label.isalpha())
        )
        for label, old, new in zip(["", *after], before, after, strict=False)
    )
