"""Where the model could have got each argument value.

Sources are the system prompt, the user, tool results, and a schema's enums and defaults. The model's own words, an
error that echoes its guess, and an example of a format are not.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from typing import Literal, TypeAlias

from importers.values import as_list, as_text
from storage.model import NO_TOOLS, Decision, Json
from studio.analysis.evidence.definitions import descriptions, mention, schemas_at
from studio.analysis.evidence.derivations import DERIVATIONS
from studio.analysis.evidence.facts import DATE, Fact, embedded, fact_in, needs_no_source
from studio.analysis.evidence.sources import Passage, Sources
from studio.analysis.evidence.steps import Step, steps_of
from studio.analysis.evidence.values import leaves
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.run import Action, Run
from studio.analysis.settings import AnalysisSettings

Kind: TypeAlias = Literal["message", "system", "schema", "derived", "chosen", "unknown", "none"]

_CREATES = word_set("create write save new make define generate register")
_SPEAKERS = {"user": "the user's words", "tool": "a tool result", "system": "the system prompt"}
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
            described = descriptions(step.tool.definition if step.tool else "{}")
            for path, key, value in _values(step.arguments)[:_MAX_LEAVES]:
                is_listed = effect != "read" and path[-1:] == "]"
                is_fact = is_listed or fact_in(key, value, effect, step.name, described.get(key, ""))
                if is_fact and not self.sources.has(decision, _needle(value)):
                    origin = self.origin(step, decision, path, key, value)
                    if origin.kind in ("none", "unknown"):
                        yield step, origin

    def origin(self, step: Step, decision: Decision, path: str, key: str, value: Json) -> Provenance:
        def found(kind: Kind, detail: str, passages: Sequence[Passage] = ()) -> Provenance:
            places = dict.fromkeys([passage.message for passage in passages[:_MAX_LISTED] if passage.message >= 0])
            return Provenance(path, value, kind, detail, tuple(places))

        described = descriptions(step.tool.definition if step.tool else "{}")
        needle, fact = _needle(value), fact_in(key, value, step.effect, step.name, described.get(key, ""))
        if fact in (None, "label") and self._is_among_results(step, decision, path, value):
            fact = "identifier"
        schemas = schemas_at(step.tool.parameters if step.tool else None, path)
        if any(value in as_list(s.get("enum")) or ("const" in s and value == s["const"]) for s in schemas):
            return found("schema", "One of the values that the schema allows.")
        system = self.run.setup(decision).system
        prompt = [Passage(-1, "system", system)] if system else []
        holding = [*islice(self.sources.holding(decision, needle), 50), *(p for p in prompt if p.holds(needle))]
        if is_short := len(needle) < 4 and not fact:  # so it is inside many words by chance
            word = re.compile(rf"(?<![\w.:-]){re.escape(needle)}(?![\w:-]|\.\d*[1-9])")
            holding = [passage for passage in holding if word.search(passage.lowered)]
        if holding and not isinstance(value, bool):
            speakers = list(dict.fromkeys([passage.speaker for passage in holding[:_MAX_LISTED]]))
            chance = " A value this short may be there by chance." if is_short else ""
            detail = f"Appears in {' and '.join(map(_SPEAKERS.__getitem__, speakers))}.{chance}"
            return found("system" if speakers == ["system"] else "message", detail, holding)
        if any("default" in schema and schema["default"] == value for schema in schemas):
            return found("schema", "The schema's default.")
        definition = step.tool.definition.lower() if step.tool else ""
        mentioned = mention(definition, needle, fact)
        example = mentioned == "sample" or bool(fact and any(value in as_list(s.get("examples")) for s in schemas))
        if mentioned and not example:
            return found("schema", "Appears in the tool's definition.")
        seen = [*self.sources.near(decision), *prompt]
        kind: Fact | None = fact or ("date" if DATE.fullmatch(needle) else None)
        hints = f"{' '.join(words(key))} {definition}"
        if len(needle) < 300 and (derived := DERIVATIONS[kind](needle, seen, hints)):
            return found("derived" if derived.shown else "unknown", derived.how, derived.passages)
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
                f"It is not in anything that the model saw, but message {similar[1]} has “{similar[0]}”.",
                similar[1:],
            )
        return "none", "It is not in anything that the model saw, and does not follow from it.", ()

    def _near_miss(self, decision: Decision, needle: str) -> tuple[str, int] | None:
        size = len(needle)
        pattern = re.compile(rf"(?i)(?<![\w-]){re.escape(needle[:2])}[\w-]{{{max(1, size - 4)},{size}}}(?![\w-])")
        for passage in self.sources.near(decision)[:10]:
            for candidate in pattern.findall(passage.text[:20_000])[:20]:
                if 0.8 <= SequenceMatcher(None, needle, candidate.lower()).ratio() < 1 and not candidate.isalpha():
                    return candidate, passage.message
        return None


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
