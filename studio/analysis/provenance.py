"""Where the model could have got each argument value.

Sources are the system prompt, the user, tool results, and a schema's enums and defaults. The model's own words, an
error that echoes its guess, and an example of a format are not.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal, TypeAlias

from importers.values import as_dict, as_list, as_text
from storage.model import NO_TOOLS, Decision, Json
from studio.analysis.evidence.derivations import DERIVATIONS
from studio.analysis.evidence.facts import DATE, Fact, embedded, fact_in, needs_no_source
from studio.analysis.evidence.sources import Passage, Sources, is_example, position_in
from studio.analysis.evidence.steps import Step, steps_of
from studio.analysis.evidence.values import leaves
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.run import Action, Run
from studio.analysis.schemas import resolve
from studio.analysis.settings import AnalysisSettings

Kind: TypeAlias = Literal["message", "system", "schema", "derived", "chosen", "unknown", "none"]

LABELS: dict[Kind, str] = {
    "message": "in the context",
    "system": "system prompt",
    "schema": "schema",
    "derived": "derived",
    "chosen": "the model's own",
    "unknown": "cannot tell",
    "none": "no source",
}

_CREATES = word_set("create write save new make define generate register")
_OFFERED = re.compile(
    r"\b(?:default|use\b|always|one of|either|option|choice|valid|allowed|available|support|values|or\b)"
)
_MAX_LISTED, _MAX_LEAVES = 5, 500


@dataclass(frozen=True, slots=True)
class Provenance:
    path: str  # such as `flights[0].date`; empty for arguments that are plain text
    value: Json
    kind: Kind
    detail: str  # a sentence for the reader
    messages: tuple[int, ...] = ()  # where to look, nearest first


def trace(run: Run, action: Action, settings: AnalysisSettings | None = None) -> list[Provenance]:
    """For every single value in the call's arguments, in their order."""
    steps = steps_of(run, settings or AnalysisSettings())
    step = next((step for step in steps if step.action is action), None)
    if step is None or action.decision is None:
        reason = "This call is only in a request's history, so the log does not say what the model saw."
        return [Provenance(path, value, "unknown", reason) for path, _, value in leaves(action.arguments)]
    tracer = Tracer(run, steps)
    return [tracer.origin(step, action.decision, *leaf) for leaf in _values(action.arguments)]


def _values(arguments: Json) -> list[tuple[str, str, Json]]:
    """As `leaves`, each followed by the values that are embedded in it."""
    found = []
    for path, key, value in leaves(arguments):
        found.append((path, key, value))
        if type(value) is str and ("=" in value or value[:1] == "/"):
            found += [(f"{path} ({name})", name, inner) for name, inner in embedded(key, value)]
    return found


@lru_cache(maxsize=1024)
def _descriptions(definition: str) -> dict[str, str]:
    """Of a tool's parameters at any depth, by name."""
    described = [(path.split("."), text) for path, key, text in leaves(json.loads(definition)) if key == "description"]
    return {names[-2]: text for names, text in described if len(names) > 2 and isinstance(text, str)}


def _needle(value: Json) -> str:
    if isinstance(value, str):
        return value.strip().lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return as_text(value)


class Tracer:
    def __init__(self, run: Run, steps: Sequence[Step]) -> None:
        self.run, self.steps = run, steps

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.run, self.steps)

    def doubtful(self) -> Iterator[tuple[Step, Provenance]]:
        """The facts in the run's calls that have no source, or whose source the log cannot show."""
        for step in self.steps:
            decision, effect = step.action.decision, step.effect
            if decision is None or effect == "none" or not isinstance(step.arguments, dict):
                continue
            described = _descriptions(step.tool.definition if step.tool else "{}")
            for path, key, value in _values(step.arguments)[:_MAX_LEAVES]:
                is_listed = effect != "read" and path[-1:] == "]"
                is_fact = is_listed or fact_in(key, value, effect, step.name, described.get(key, ""))
                if is_fact and not self.sources.has(decision, _needle(value)):
                    origin = self.origin(step, decision, path, key, value)
                    if origin.kind in ("none", "unknown"):
                        yield step, origin

    def origin(self, step: Step, decision: Decision, path: str, key: str, value: Json) -> Provenance:
        def found(kind: Kind, detail: str, passages: Sequence[Passage] = ()) -> Provenance:
            places = dict.fromkeys([passage.message for passage in passages if passage.message >= 0])
            return Provenance(path, value, kind, detail, tuple(places))

        described = _descriptions(step.tool.definition if step.tool else "{}")
        needle, fact = _needle(value), fact_in(key, value, step.effect, step.name, described.get(key, ""))
        if fact in (None, "label") and self._is_among_results(step, decision, path, value):
            fact = "identifier"
        schemas = _schemas_at(step.tool.parameters if step.tool else None, path)
        if any(value in as_list(s.get("enum")) or ("const" in s and value == s["const"]) for s in schemas):
            return found("schema", "One of the values that the schema allows.")
        system = self.run.setup(decision).system
        prompt = [Passage(-1, "system", system)] if system else []
        if needle and not isinstance(value, bool):
            holding = (*islice(self.sources.holding(decision, needle), 50), *(p for p in prompt if p.holds(needle)))
            # A short value is inside many words by chance.
            word = (
                re.compile(rf"(?<![\w.:-]){re.escape(needle)}(?![\w:-]|\.\d*[1-9])")
                if len(needle) < 4 and not fact
                else None
            )
            passages = [passage for passage in holding if not word or word.search(passage.lowered)][:_MAX_LISTED]
            if passages:
                speakers = {"user": "the user's words", "tool": "a tool result", "system": "the system prompt"}
                places = " and ".join(dict.fromkeys([speakers[passage.speaker] for passage in passages]))
                chance = " A value this short may be there by chance." if word else ""
                only_system = all(passage.speaker == "system" for passage in passages)
                return found("system" if only_system else "message", f"Appears in {places}.{chance}", passages)
        if any("default" in schema and schema["default"] == value for schema in schemas):
            return found("schema", "The schema's default.")
        definition = step.tool.definition.lower() if step.tool else ""
        at = position_in(definition, needle) if len(needle) > 3 or (needle and fact in ("identifier", "label")) else -1
        example = at >= 0 and (is_example(definition, at) or any(value in as_list(s.get("examples")) for s in schemas))
        if at >= 0 and fact in ("identifier", "email", "phone"):  # a lone one is a sample, unless it is offered for use
            around = re.split(r'": ?"', definition[max(0, at - 200) : at])[-1] + definition[at : at + len(needle) + 8]
            example |= not _OFFERED.search(around) and not re.match(r"\W?(?:,| ?[(:=-])", around[-8:])
        if at >= 0 and not (example and fact and not _is_explained(definition, at + len(needle))):
            return found("schema", "Appears in the tool's definition.")
        seen = [*self.sources.near(decision), *prompt]
        kind: Fact | None = fact or ("date" if DATE.fullmatch(needle) else None)
        if (
            isinstance(value, str | int | float)
            and len(needle) < 300
            and (derived := DERIVATIONS[kind](needle, seen, f"{' '.join(words(key))} {definition}"))
        ):
            return found("derived" if derived.shown else "unknown", derived.how, derived.passages[:_MAX_LISTED])
        if not fact or not _had_to_be_learned(step, fact, needle, schemas):
            return found("chosen", "Not in the context. It is of a kind that the model may write, choose or know.")
        if fact == "label" and not (example or self._is_used_as_an_id(decision, needle)):
            return found("chosen", "Not in the context. It may be a name that the model knows.")
        if fact in ("identifier", "label", "path") and (
            created := self._named_by_the_model(step, decision, key, needle)
        ):
            return Provenance(path, value, "chosen", "The model's own name for something that it made.", created)
        return Provenance(path, value, *self._without_source(decision, needle, fact, example))

    def _is_among_results(self, step: Step, decision: Decision, path: str, value: Json) -> bool:
        """Whether it is an item of a list whose other items were all picked from results, and so should have been."""
        if path[-1:] != "]" or step.effect == "read" or not isinstance(value, str) or not 2 < len(value) < 40:
            return False
        prefix = path.rpartition("[")[0]
        others = [v for p, _, v in leaves(step.arguments)[:50] if p != path and p.rpartition("[")[0] == prefix]
        results = [passage for passage in self.sources.near(decision)[:10] if passage.speaker == "tool"]
        return len(others) > 1 and any(all(passage.holds(_needle(v)) for v in others) for passage in results)

    def _is_used_as_an_id(self, decision: Decision, needle: str) -> bool:
        """Whether a result has shown other ids of this make, or the model has given this one out as a fact."""
        if not any(map(str.isdigit, needle)):
            return self._near_miss(decision, needle) is not None
        make = re.sub(r"\d+", r"\\d+", re.escape(re.sub(r"(?<=\d)[a-z]$", "@", needle))).replace("@", "[a-z]")
        sibling = re.compile(rf"(?<![\w-]){make}(?![\w-])")
        results = [passage for passage in self.sources.near(decision)[:10] if passage.speaker == "tool"]
        told = any(not self.run.messages[index].calls for index in self.sources.own_words(decision, needle))
        is_short = needle.isalnum() and len(needle) < 6
        return any(sibling.search(passage.lowered[:20_000]) for passage in results) or (told and not is_short)

    @cached_property
    def _creations(self) -> dict[int, Step]:
        return {
            step.message: step for step in self.steps if not step.failed and _CREATES.intersection(words(step.name))
        }

    def _named_by_the_model(self, step: Step, decision: Decision, key: str, needle: str) -> tuple[int, ...]:
        """The message whose call created something under this name."""
        names_itself = words(key) in (("id",), ("code",), (*words(step.name)[-1:], "id"))
        if names_itself and _CREATES.intersection(words(step.name)[:-1]) - {"write", "save", "register", "make"}:
            return (step.message,)
        for index in self.sources.own_words(decision, needle):
            if made := self._creations.get(index):
                given = leaves(made.arguments)[:_MAX_LEAVES]
                if any(
                    needle in _needle(value) and (name in ("id", "code") or not fact_in(name, value, made.effect))
                    for _, name, value in given
                ):
                    return (index,)
        return ()

    def _without_source(
        self, decision: Decision, needle: str, fact: Fact, example: bool
    ) -> tuple[Kind, str, tuple[int, ...]]:
        own = tuple(self.sources.own_words(decision, needle)[:1])
        unseen = next(self.sources.earlier(decision, needle), None)
        if own and unseen:
            return "derived", "Its source has left the context, but the model had repeated it.", (*own, unseen.message)
        if gaps := [gap for gap in self.run.gaps(decision) if gap != NO_TOOLS]:
            return "unknown", f"The log is partial, so a source may be missing. {gaps[0]}", ()
        if self.sources.saw_unreadable(decision):
            return "unknown", "A value may come from a picture, a file or a sealed block in the context.", ()
        if unseen:
            return (
                "none",
                f"It appears in message {unseen.message}, which this decision did not see.",
                (unseen.message,),
            )
        if example:
            return "none", "That is only the example in the tool's definition.", ()
        if own:
            return "none", f"Only the model itself had said that, in message {own[0]}.", own
        if fact in ("identifier", "label") and (similar := self._near_miss(decision, needle)):
            return (
                "none",
                f"Nothing that the model saw holds that; message {similar[1]} has “{similar[0]}”.",
                similar[1:],
            )
        return "none", "Nothing that the model saw holds or implies that.", ()

    def _near_miss(self, decision: Decision, needle: str) -> tuple[str, int] | None:
        size = len(needle)
        pattern = re.compile(rf"(?i)(?<![\w-]){re.escape(needle[:2])}[\w-]{{{max(1, size - 4)},{size}}}(?![\w-])")
        for passage in self.sources.near(decision)[:10]:
            for candidate in pattern.findall(passage.text[:20_000])[:20]:
                if 0.8 <= SequenceMatcher(None, needle, candidate.lower()).ratio() < 1 and not candidate.isalpha():
                    return candidate, passage.message
        return None


def _is_explained(definition: str, end: int) -> bool:
    """An example that comes with its meaning, as in "e.g. 4411 for Oslo", is an entry of a table."""
    return bool(re.match(r"\W{0,2} ?(?:for|=|means|is|represents) \w", definition[end : end + 20]))


def _had_to_be_learned(step: Step, fact: Fact, needle: str, schemas: list[dict[str, Json]]) -> bool:
    if fact == "path":  # trying a likely file is ordinary work until it turns out not to exist
        return step.trouble == "nothing found"
    if fact == "link":  # a readable address can be common knowledge
        has_key = re.search(r"[/=_-](?=[a-z]*\d[a-z]*\d)(?!(?:19|20)\d\d\b)[a-z\d]{5,}", needle.partition("://")[2])
        return bool(has_key) or step.effect == "write" or step.trouble == "nothing found" or step.text.startswith("404")
    if fact == "login" and _CREATES.intersection(words(step.name)):
        return False
    return fact not in ("identifier", "login") or not any(
        needs_no_source(as_text(s.get("description"))) for s in schemas
    )


def _schemas_at(root: Json, path: str) -> list[dict[str, Json]]:
    """The schemas that describe the value at a path, and a list that holds it."""

    def alternatives(schemas: list[Json]) -> list[dict[str, Json]]:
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
            current = alternatives([as_dict(schema.get("properties")).get(name) for schema in current])
    return current
