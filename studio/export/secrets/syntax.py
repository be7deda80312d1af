"""The ways in which code, settings, markup, headers and prose give a name its value."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from studio.export.secrets.display import Span

QUOTE = r"""\\{0,15}["'`]"""  # each layer of JSON around a text adds backslashes
_SCHEME = "(?:(?i:bearer|basic|token|bot|ssws|oauth|api-?key|key)[ ]+)?"  # of an Authorization header
_NEW_LINE = r"\r?\n (?:\ {0,9}\d+[→|\t])?"  # with the number that a reader gives it

_ASSIGNMENT = r"[ \t]{0,60} (?: ===? | => | (?:[:?]|\|\||\?\?)=? | [=：] | \|\| | [|│](?=\ ) | -> | <- | → | %3[Dd] )"
_ON_THE_NEXT_LINE = rf"(?: \ ?[:=] \ ? (?: [|>]-? | \\+ | (?=\s*{QUOTE}) ) | =(?=\n\ +[\w-]{{16}}) ) {_NEW_LINE}"
_AFTER_A_TYPE = r"(?: :[\w&'\[\]<>.?|\ ]{1,60}? | \ string | \[\d*\] ) \ {1,40} =(?!=)"
# As in `name: X` and then `value: Y`, where the second line may have a line number or a file's name before it.
_VALUE_FIELD = rf"(?:{QUOTE})? (?:(?:Parameter)?[Vv]alue|default) (?:{QUOTE})? \ *[:=]"
_PAIRED = rf"[\s,]{{1,100}} (?:\S{{1,200}}\s{{1,100}}){{0,2}}? {_VALUE_FIELD}"
# As in a schema's `"api_key": {"type": "string", "default": Y}`.
_NESTED = rf":\ ?\{{ [^{{}}]{{0,300}}? (?<!\w) {_VALUE_FIELD}"
_TAG = r"(?: </\w{1,9}>\s{0,100}<(?:string|value) | (?:\ [^<>\n]{1,100})? ) > (?: <!\[CDATA\[ | \s*(?=[^<>]{1,500}</) )"
_MERELY_NEXT = r", | \ for\ \S{1,60}(?::|\ is:?)(?=\ ) | \ (?:is:?|was|or|to)(?=\ ) | (?=[ \t])"
_WRAPPER = rf"(?: \w{{0,20}}\( | (?P<list>\[) ) \s{{0,60}} (?:default=)? (?={QUOTE})"  # such as SecretStr(
_NEXT_ITEM = re.compile(rf"{QUOTE},\s{{0,60}}(?={QUOTE})")
_SETTER = re.compile(r"(?:^|\.)(?:set|with)[A-Z_]\w*$")
_SEPARATOR = re.compile(
    rf"""(?:{QUOTE})? [\])*]{{0,2}}
    (?: {_PAIRED} | {_NESTED} | (?P<tag>{_TAG}) | {_AFTER_A_TYPE} | {_ON_THE_NEXT_LINE} | {_ASSIGNMENT}
    | (?P<weak>{_MERELY_NEXT}) )
    \*{{0,2}} [ \t]{{0,60}} (?:{_WRAPPER})? {_SCHEME}""",
    re.VERBOSE,
)
_VALUE_THEN_NAME = re.compile(
    rf"{_VALUE_FIELD} \ * (?P<value>) \S{{1,300}} \s{{0,60}} (?:{QUOTE})? [Nn]ame (?:{QUOTE})? :\ ? (?:{QUOTE})? \Z",
    re.VERBOSE,
)

_OPENING_QUOTE = re.compile(rf"[brfu@]?(?P<quote>{QUOTE})(?:(?P=quote){{2}})?{_SCHEME}")
_AFTER_A_STRING = tuple(",}])+ :")
_BEFORE_A_STRING = re.compile(r"[\s,(\[{+:=%|&][brfu]{0,2}\Z")
_QUOTED_NAME = re.compile(rf"\w{QUOTE}\]?\ ?(?::|=>?)\ ?\Z")
_STRING_END = re.compile(rf"\n|{QUOTE}")
_BARE = re.compile(r"""(?:(?!\]\]>)[^\s"'`\\;,<]|['`\\](?=\w)|(?<!==)[;,](?![\w ]{1,30}=)(?=\w)|<(?!/)){0,300}""")
_LINE_END = re.compile(rf"[ \t]*(?:$|[\r\n#]|{QUOTE}|;|&&)")
_JUDGED_CHARS = 300  # the rest of a longer value is read only once it has proved to be a secret
_REST = re.compile(r"""[^\s"'`\\<]*""")


class Value(NamedTuple):
    span: Span
    literal: bool  # it is quoted or a setting's whole value, so it is not the name of a variable
    assigned: bool = True  # otherwise it merely stands next to the name, as in a sentence or a list


def values_after(text: str, name: str, end: int) -> Iterator[Value]:
    """Of the name that ends at this position. Only a list gives several."""
    if text.startswith("(", end) and _SETTER.search(name):
        span, quoted = written_at(text, end + 1)
        if quoted:
            yield Value(span, True)
    elif (separator := _SEPARATOR.match(text, end)) and (value := _value_after(text, name, separator)):
        yield value
        while separator["list"] and (comma := _NEXT_ITEM.match(text, value.span[1])):
            yield (value := Value(*written_at(text, comma.end())))


def _value_after(text: str, name: str, separator: re.Match[str]) -> Value | None:
    span, quoted = written_at(text, separator.end())
    between = separator[0]
    if separator["weak"] is None:
        return Value(span, quoted or separator["tag"] is not None or _is_whole_setting(text, name, between, span))
    if "," in between:  # only as in setenv("NAME", "value")
        return Value(span, False, False) if quoted and re.match(QUOTE, between) else None
    one_quoted_word = quoted and "(" not in between and " " not in text[slice(*span)]
    return Value(span, name.startswith("--") or one_quoted_word, False)


def value_before(text: str, start: int) -> Value | None:
    """Of a name and value pair that is written the other way round, whose name starts at this position."""
    if "ame" not in text[max(0, start - 24) : start]:
        return None
    pair = _VALUE_THEN_NAME.search(text, max(0, start - 400), start)
    return Value(written_at(text, pair.start("value"))[0], True) if pair else None


def written_at(text: str, start: int) -> tuple[Span, bool]:
    """The value that starts here, and whether it is quoted."""
    if opening := _OPENING_QUOTE.match(text, start):
        span = opening.end(), _closing(text, opening.end(), opening["quote"])
        if not _is_between_strings(text, opening, span):
            return span, True
    value = _bare(text, start)
    return (start, start + len(value if "(" in value else value.rstrip(").:]}"))), False


def _is_between_strings(text: str, opening: re.Match[str], span: Span) -> bool:
    """As the comma in `"Password:", "next"` is, where the quote after the name closes a string and opens none."""
    if not text.startswith(_AFTER_A_STRING, span[0]):
        return False
    if _QUOTED_NAME.search(text, max(0, opening.start() - 24), opening.start()):
        return False
    after = span[1] + len(opening["quote"])
    is_closed = text.startswith(opening["quote"], span[1]) and not text[after : after + 1].isalnum()
    return not is_closed or bool(_BEFORE_A_STRING.search(text, *span))


def in_full(text: str, span: Span) -> Span:
    rest = _REST.match(text, span[1]) if span[1] - span[0] > _JUDGED_CHARS / 2 else None
    return (span[0], rest.end()) if rest else span


def _bare(text: str, start: int) -> str:
    return found[0] if (found := _BARE.match(text, start)) else ""


def _closing(text: str, start: int, quote: str) -> int:
    """Where a quoted value ends. A quote inside it is written with twice as many characters."""
    for end in _STRING_END.finditer(text, start, start + _JUDGED_CHARS):
        written = len(end[0])
        if end[0] == "\n" or (end[0][-1] == quote[-1] and written % (2 * len(quote))):
            return max(start, end.end() - min(written, len(quote)))
    return start + len(_bare(text, start))


def _is_whole_setting(text: str, name: str, separator: str, span: Span) -> bool:
    """As in an .env or a YAML file, where a plain word is a value and not a variable."""
    value = text[slice(*span)][:200]
    is_code = re.search(r"[(\[]|^\w+(?:\.\w+)+$", value) and not re.search(r"[$&!@#%^*]", value[1:])
    if is_code:
        return False
    if separator == "=" and (name.isupper() or name.startswith("--") or name.istitle()):
        return True
    is_variable = "_" in value or (" =" in separator and value.isalpha())
    return bool(_LINE_END.match(text, span[1])) and not is_variable
