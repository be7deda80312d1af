"""Rules about whether a model can fill in a tool's arguments."""

import re
from collections.abc import Iterator

from importers.values import as_dict, as_text, dig
from storage.model import Severity, to_json
from studio.analysis.lint.evidence import Sent, is_id
from studio.analysis.lint.subject import Hit, Parameter, Subject, Tool
from studio.analysis.lint.wording import clipped, listed, meaning, things, words
from studio.figures import count

_ENOUGH_CALLS, _ENOUGH_TRANSCRIPTS, _MAX_DEPTH = 20, 10, 3

_OPAQUE = re.compile(r"\b(?:uuid|guid|internal|opaque|primary key|pk|(?:database|db|row|object) ?id)\b", re.IGNORECASE)
_NAMES_SOURCE = re.compile(
    r"\b(?:returned|from (?:the|a|an|your|their) (?![\w ]{0,20}(?:database|table|backend))"
    r"|looked up|obtained|stored in|found (?:in|on|at)|printed|shown"
    r"|ask the|(?:user|customer|caller)(?: \w+)? (?:gives|gave|provides|quotes)|(?:given|provided|supplied) by"
    r"|generate|you choose|of your)",
    re.IGNORECASE,
)
_ID_WORDS = meaning("id ids uuid guid uid oid pk internal new source target parent from to")
_USERS_KNOW = meaning(
    "order booking reservation ticket invoice tracking confirmation flight case claim policy issue user account "
    "employee member student tax national transaction"
)

_VALUE = r"""(?:'[^'\n]{1,40}'|"[^"\n]{1,40}"|`[^`\n]{1,40}`|[\w/+-]{1,30})(?: \([^()]{1,40}\))?"""
_VALUES = rf"{_VALUE}(?:(?:, ?(?:or |and )?| or | ?\| ?){_VALUE}){{1,60}}"
_CLOSED_SET = re.compile(
    rf"\b(?:one of(?: the following)?|either|must be|(?:valid|allowed|possible|accepted|supported|available) \w+"
    rf"(?: are)?|(?:options|choices|values)(?: are|(?=:)))[: ]+[\[(]?({_VALUES})[\])]?(?:[.;]|$)",
    re.IGNORECASE,
)
_BARE_SET = re.compile(rf"(?:^|: |\(|\b[Cc]an be )({_VALUES}|\w+(?:/\w+){{2,20}})\)?(?:\.|$)")
_KINDS_OF_VALUE = meaning(
    "name email phone id number address url path file title city state country zip code text string username sku"
)
_OPEN_ENDED = re.compile(
    r"\b(?:e\.g|etc|such as|for (?:example|instance)|examples?|like|comma.separated)\b|\.\.\.", re.I
)
_USUALLY_CLOSED = {"status", "priority", "severity", "mode", "direction", "unit", "units", "tier", "cabin"}

_MEASURES = {"timeout", "duration", "delay", "interval", "distance", "radius", "weight", "temperature", "ttl", "amount"}
_UNIT = re.compile(
    r"\b(?:in \w+|(?:milli|micro|kilo|centi)?(?:second|meter|metre|gram)s?|minutes?|hours?|days?|ms|secs?|miles?|km|kg"
    r"|lbs?|pounds?|celsius|fahrenheit|degrees?|cents?|dollars?|euros?|usd|eur|gbp|currency|units?|sampling)\b|[$€£%°]",
    re.IGNORECASE,
)
_QUERY_LANGUAGE = re.compile(
    r"\b(?:(?:Postgre|My|Graph|Prom|Log|Spar|SO|[SJKC])S?QL(?:ite)?|Cypher|OData|Lucene|(?i:query DSL|where clause"
    r"|filter expression|aggregation pipeline|mongo(?:db)?(?:.style)? (?:query|filter)))\b|\bSELECT .{1,80} FROM\b"
    r"|\w ?[=<>:] ?\S{1,30} (?:AND|OR) \w"
)
_PLAIN_WORDS = re.compile(r"natural|plain|words|question|free.text|search term", re.IGNORECASE)
_QUERY_NAMES = {"sql", "jql", "soql", "kql", "cql", "promql", "graphql", "cypher", "odata"}
_QUERY_HOLDERS = {"query", "q", "statement", "filter", "filters", "where", "clause", "expression", "pipeline"}

_DATE_NAMES = {"date", "dates", "datetime", "timestamp", "dob", "birthdate", "birthday", "deadline"}
_MOMENTS = {"when", "time", "start_time", "end_time"}
_NOT_DATE_NAMES = {"format", "field", "column", "type", "by", "query", "sort", "filter", "text", "id", "zone"}
_DATE_FORMAT = re.compile(
    r"yy|\bdd\b|hh|\d:\d\d|%[Ymd]|\biso\b|iso.?8601|rfc.?\d|unix|epoch|\d{4}-\d\d|\d\d?/\d\d?/\d\d"
    r"|format: date|natural language|any format|(?:user|customer)'s (?:own )?words",
    re.IGNORECASE,
)
_STATES_TODAY = re.compile(
    r"\b(?:19|20)\d\d\b|today(?:'s date)?(?: is|:)|current (?:date|time)|\{[^{}]{0,20}(?:date|now|today)", re.IGNORECASE
)


def _sent(subject: Subject, tool: Tool, parameter: Parameter) -> Sent:
    return subject.evidence.sent.get((tool.name, parameter.path)) or Sent()


def _paths(parameters: list[Parameter]) -> str:
    return listed(parameter.path for parameter in parameters)


def unobtainable_id(subject: Subject) -> Iterator[Hit]:
    advice = "Add a tool that returns it, or accept something that a user knows."
    prompt, supplied = meaning(subject.system or ""), {thing for tool in subject.tools for thing in _supplies(tool)}
    names = {tool.name.rpartition("__")[2] for tool in subject.tools if len(tool.words) > 1}
    for tool in subject.tools:
        refers = bool(names.intersection(re.findall(r"[\w-]+", tool.text)) - {tool.name})
        for parameter in _required_ids(tool):
            if parameter.states("enum", "const", "default") or _NAMES_SOURCE.search(parameter.description):
                continue
            sent, needs = _sent(subject, tool, parameter), f"{tool.name} requires {parameter.path}"
            entity = _entity(tool, parameter)
            if sent.untraced.count > max(2, sent.traced):
                seen = f"{sent.untraced.count:,} of the {sent.all.count:,} values sent were in no message or result"
                yield tool.hit("warning", f"{needs}, and {seen}. {advice}", sent.untraced.transcripts)
            elif sent.traced or parameter.depth > 1 or refers or entity & supplied or {"id", *entity} <= prompt:
                continue
            elif _OPAQUE.search(
                f"{' '.join(parameter.words)} {parameter.description} {parameter.schema.get('format')}"
            ):
                yield tool.hit("warning", f"{needs}, which no tool says it returns and no user would know. {advice}")
            elif not entity & _USERS_KNOW:
                yield tool.hit("note", f"{needs}, which no tool says it returns and a user may not know. {advice}")


def _required_ids(tool: Tool) -> list[Parameter]:
    return [parameter for parameter in tool.parameters if parameter.required and is_id(parameter.name)]


def _entity(tool: Tool, parameter: Parameter) -> frozenset[str]:
    """What the parameter is an id of."""
    return things(parameter.name) - _ID_WORDS or tool.things


def _supplies(tool: Tool) -> frozenset[str]:
    """The things whose id it may return: those that it reads or makes, unless it needs that id itself."""
    spoken_of = tool.things | tool.meaning | meaning(as_text(dig(tool.spec.raw, "outputSchema")))
    if tool.effect == "write":
        spoken_of = frozenset() if tool.action in ("update", "delete", "send", "cancel") else spoken_of
    return spoken_of.difference(*(_entity(tool, parameter) for parameter in _required_ids(tool)))


def missing_enum(subject: Subject) -> Iterator[Hit]:
    for tool in subject.tools:
        for parameter in tool.parameters:
            if not parameter.is_free_text or is_id(parameter.name):
                continue
            sent, where = _sent(subject, tool, parameter), f"{parameter.path} of {tool.name} is a free string"
            spellings = listed(f"{value} ×{times:,}" for value, times in sent.values.most_common())
            distinct = {re.sub(r"[\W_]", "", value.lower()) for value in sent.values}
            few = len(distinct) <= 8 and all(len(value) <= 30 for value in sent.values)
            varied = few and len(distinct) < len(sent.values) and sent.all.count >= 2 * len(distinct)
            severity: Severity = "warning"
            if closed := _closed_set(parameter.description):
                severity, stated = closed
                reason = f"its description lists the values: {clipped(stated)}"
            elif varied and parameter.words[-1] not in ("query", "q", "name", "text", "command", "path", "pattern"):
                reason = "the model spells one value in several ways"
            elif parameter.words[-1] in _USUALLY_CLOSED and (few or not sent.values):
                severity, reason = "note", "such a value usually comes from a fixed set"
            else:
                continue
            seen = f" Sent: {spellings}." if spellings else ""
            yield tool.hit(severity, f"{where}, but {reason}.{seen} Declare them as an enum.", sent.all.transcripts)


def _closed_set(description: str) -> tuple[Severity, str] | None:
    """The values that a description lists, and how sure it is that they are all of them."""
    if _OPEN_ENDED.search(description) or _DATE_FORMAT.search(description):
        return None
    if not (found := _CLOSED_SET.search(description) or _BARE_SET.search(description)):
        return None
    values, announced = found[1], found.re is _CLOSED_SET
    if values[0] in "'\"`":
        return ("warning" if announced or " or " in values else "note"), values
    if meaning(values) & _KINDS_OF_VALUE:  # such as "name, email or phone"
        return None
    if announced or len(re.split(r"[|/]|,(?! or )| or ", values)) > 2:
        return ("warning" if announced or " or " in values else "note"), values
    return None


def loose_schema(subject: Subject) -> Iterator[Hit]:
    for tool in subject.tools:
        untyped = [
            p for p in tool.parameters if not p.states("type", "enum", "const", "anyOf", "oneOf", "allOf", "properties")
        ]
        shapeless = [p for p in tool.parameters if _is_shapeless(p)]
        has_unit = _UNIT.search(" ".join([tool.description, *(word for p in tool.parameters for word in p.words)]))
        unitless = [
            p
            for p in tool.parameters
            if p.words[-1] in _MEASURES
            and p.types & {"number", "integer"}
            and not (has_unit or _UNIT.search(p.description))
        ]
        undescribed = [
            p for p in tool.arguments if not p.description and p.is_free_text and p.name not in tool.description
        ]
        depth = max((parameter.depth for parameter in tool.parameters), default=0)
        unrequired = (
            len(tool.arguments) > 0
            and "required" not in tool.schema
            and not all(p.states("default") or "optional" in p.description.lower() for p in tool.arguments)
        )
        faults = {
            f"no type for {_paths(untyped)}": untyped,
            f"no stated contents for {_paths(shapeless)}": shapeless,
            f"no unit for {_paths(unitless)}": unitless,
            f"no description for {_paths(undescribed)}": undescribed,
            "no list of required parameters": unrequired,
            f"{depth} levels of nesting": depth > _MAX_DEPTH,
        }
        if found := [fault for fault, present in faults.items() if present]:
            guesswork = untyped or any(len(words(parameter.description)) < 6 for parameter in shapeless)
            message = f"The schema of {tool.name} has {'; '.join(found)}. State what the model must otherwise guess."
            yield tool.hit("warning" if guesswork else "note", message)


def _is_shapeless(parameter: Parameter) -> bool:
    if parameter.types == {"array"}:
        return not parameter.states("items", "prefixItems")
    extra = parameter.schema.get("additionalProperties")
    shaped = parameter.schema.get("properties") or parameter.states("patternProperties", "anyOf", "oneOf", "allOf")
    return parameter.types == {"object"} and not (shaped or as_dict(extra) or extra is False)


def needless_optional(subject: Subject) -> Iterator[Hit]:
    advice = "If nothing else is ever wanted, set it on the server and remove it."
    for tool in subject.tools:
        for parameter in tool.arguments:
            sent, calls = _sent(subject, tool, parameter), subject.evidence.calls[tool.name]
            where = f"{parameter.path} of {tool.name}"
            if len(sent.all.transcripts) >= _ENOUGH_TRANSCRIPTS and sent.all.count >= _ENOUGH_CALLS:
                [(value, times)] = sent.values.most_common(1)
                # Leaving an optional parameter out is a second choice, unless that means the same value.
                same_if_omitted = "default" in parameter.schema and to_json(parameter.schema["default"]) == value
                if times >= 0.95 * (sent.all.count if same_if_omitted else max(calls, sent.all.count)):
                    seen = f"{where} was {value} in {times:,} of {count(sent.all.count, 'call')} that sent it."
                    yield tool.hit("note", f"{seen} {advice}", sent.all.transcripts)
            elif calls >= _ENOUGH_CALLS and not parameter.required and not _ever_sent(subject, tool, parameter):
                yield tool.hit("note", f"{where} was never sent in {calls:,} calls. {advice}")
        defaulted = [parameter for parameter in tool.arguments if parameter.states("default")]
        if defaulted and subject.defaults:
            message = f"{tool.name} has a default for {_paths(defaulted)}. {advice}"
            yield tool.hit("note", message)


def _ever_sent(subject: Subject, tool: Tool, parameter: Parameter) -> bool:
    return any(name == tool.name and path.startswith(parameter.name) for name, path in subject.evidence.sent)


def query_language(subject: Subject) -> Iterator[Hit]:
    for tool in subject.tools:
        for parameter in tool.parameters:
            if parameter.choices or not parameter.types <= {"string", "object"} or parameter.states("properties"):
                continue
            stated = _QUERY_LANGUAGE.search(
                f"{parameter.description} {tool.description} {' '.join(tool.words).upper()}"
            )
            holds = parameter.words[-1] in _QUERY_HOLDERS and not _PLAIN_WORDS.search(parameter.description)
            if parameter.words[-1] in _QUERY_NAMES or (holds and stated):
                yield tool.hit(
                    "warning",
                    f"{parameter.path} of {tool.name} takes a query language, so the model must get its syntax and "
                    "your field names right, and can ask for anything. Offer typed filters for the usual questions.",
                )


def ambiguous_date(subject: Subject) -> Iterator[Hit]:
    dated = []
    for tool in subject.tools:
        dates = [parameter for parameter in tool.parameters if _is_date(parameter)]
        if any(not {"birth", "dob", "birthdate", "birthday"} & {*parameter.words} for parameter in dates):
            dated.append(tool.name)
        unstated = [
            parameter
            for parameter in dates
            if not parameter.states("format", "pattern", "examples", "example")
            and not _DATE_FORMAT.search(f"{tool.description} {parameter.description} {parameter.schema.get('default')}")
        ]
        if unstated:
            sent = [_sent(subject, tool, parameter) for parameter in unstated]
            shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", value)): value for s in sent for value in s.values}
            seen = f" Sent as {listed(shapes.values())}." if len(shapes) > 1 else ""
            yield tool.hit(
                "note" if _DATE_FORMAT.search(tool.text) else "warning",
                f"{tool.name} gives no format for {_paths(unstated)}.{seen} State one, such as YYYY-MM-DD.",
                dict.fromkeys(name for s in sent for name in s.all.transcripts),
            )
    tells_time = any(
        tool.things and tool.things <= things("current today now date time datetime") for tool in subject.tools
    )
    if dated and subject.system is not None and not tells_time and not _STATES_TODAY.search(subject.system):
        message = f"The system prompt does not give today's date, so “next Friday” is a guess for {listed(dated)}."
        yield Hit("note", tuple(dated), f"{message} Put the date and the time zone in the context.")


def _is_date(parameter: Parameter) -> bool:
    if parameter.types != {"string"} or parameter.choices or parameter.words[-1] in _NOT_DATE_NAMES:
        return False
    described = "date" in words(parameter.description)[:4] and not _KINDS_OF_VALUE & meaning(parameter.name)
    return described or "_".join(parameter.words) in _MOMENTS or not _DATE_NAMES.isdisjoint(parameter.words)
