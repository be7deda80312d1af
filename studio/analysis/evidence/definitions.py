"""What a tool's definition says of one argument, and whether it offers a value or only shows a sample."""

import json
import re
from functools import lru_cache
from itertools import islice

from importers.values import as_list, as_text, dig
from storage.model import Json, JsonObject
from studio.analysis.evidence.facts import Fact
from studio.analysis.evidence.schemas import resolve
from studio.analysis.evidence.sources import is_example, position_in
from studio.analysis.evidence.values import leaves

_OFFERED = re.compile(r"\b(?:default|use\b|always|one of|either|option|choice|allowed|available|support|values|or\b)")
_LISTED = re.compile(r"\W?(?:,(?! say\b| for (?:example|instance))| ?[(:=-])")  # with others, or with a gloss
_EXPLAINED = re.compile(r"\W{0,2} ?(?:for|=|means|is|represents) \w")  # as in "e.g. 4411 for Oslo"


@lru_cache(maxsize=1024)
def descriptions(definition: str) -> dict[str, str]:
    """Of a tool's parameters at any depth, by name."""
    described = [(path.split("."), text) for path, key, text in leaves(json.loads(definition)) if key == "description"]
    return {names[-2]: text for names, text in described if len(names) > 2 and isinstance(text, str)}


def schemas_at(root: Json, path: str) -> list[JsonObject]:
    """The schemas that describe the value at a path, and a list that holds it."""

    def alternatives(schemas: list[Json]) -> list[JsonObject]:
        found = [schema for schema in schemas if isinstance(schema, dict)]
        for schema in islice(found, 50):
            nested = [item for key in ("anyOf", "oneOf", "allOf") for item in as_list(schema.get(key))[:50]]
            found += [item for item in (resolve(root, as_text(schema.get("$ref"))), *nested) if isinstance(item, dict)]
        return found

    current = alternatives([root])
    for name in re.findall(r"\[\d+\]|[^.\[]+", path):
        if name.startswith("["):
            current = alternatives([schema.get("items") for schema in current]) + current
        else:
            current = alternatives([dig(schema, "properties", name) for schema in current])
    return current


def mention(definition: str, needle: str, fact: Fact | None) -> str | None:
    """How a definition in lower case holds the needle, if it does: "offered" for use, or as a "sample" of a format."""
    if (len(needle) < 4 and fact not in ("identifier", "label")) or (at := position_in(definition, needle)) < 0:
        return None
    end = at + len(needle)
    if not fact or _EXPLAINED.match(definition, end):
        return "offered"
    if is_example(definition, at):
        return "sample"
    sentence = re.split(r'": ?"', definition[max(0, at - 200) : at])[-1] + definition[at : end + 8]
    is_alone = not _OFFERED.search(sentence) and not _LISTED.match(definition, end)
    is_issued = fact in ("identifier", "email", "phone") or (fact == "label" and sum(map(str.isdigit, needle)) > 2)
    return "sample" if is_alone and is_issued else "offered"
