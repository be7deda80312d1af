"""Where the model could have got each argument value.

Sources are the system prompt, the user, tool results, and a schema's enums and defaults. The model's own words, an
error that echoes its guess, and an example of a format are not.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from importers.values import as_list, as_text
from storage.gaps import Gap
from storage.model import Decision, Json
from studio.analysis.evidence.dates import readings
from studio.analysis.evidence.definitions import descriptions, mention, schemas_at
from studio.analysis.evidence.derivations import DERIVATIONS
from studio.analysis.evidence.facts import Fact, embedded, fact_in, logins_from, needs_no_source, role_of
from studio.analysis.evidence.sources import Passage, Sources
from studio.analysis.evidence.steps import Step, steps_of
from studio.analysis.evidence.values import leaves
from studio.analysis.evidence.vocabulary import word_set, words
from studio.analysis.run import Action, Run
from studio.analysis.settings import AnalysisSettings

Kind: TypeAlias = Literal["message", "system", "schema", "derived", "chosen", "unknown", "none"]

_CREATES = word_set("create write save new make define generate register mint")
_SPEAKERS = {"user": "the user's words", "tool": "a tool result", "system": "the system prompt"}
# A key in an address, or a host that cannot be a well-known one.
_NOT_KNOWABLE = re.compile(r"[^/][/=_-](?=[a-z]*\d[a-z]*\d)(?!(?:19|20)\d\d\b)[a-z\d]{5,}|\.(?:example|internal)\b")
_RUN_TOGETHER = re.compile(
    r"(?:[A-Z][a-z]{1,20}){2,3}|[a-z]{1,20}[._][a-z]{2,20}|(?=.{0,60}[A-Za-z])[^\W_]{1,30}(?:[.:@-][^\W_]{1,30}){2,8}"
)
_NO_SUCH_THING = re.compile(
    r"(?i)(?:error\W{1,3})?(?:404|no (?:such|one)|nobody|unknown \w)"
    r"|.{0,60}(?:not|n't) (?:exist|found|recogni[sz]ed|resolve|on file|known)|.{0,30}\bun(?:recogni[sz]ed|known)\W*$"
)
_LEFT_TO_THE_MODEL = re.compile(
    r"\bmake (?:\w+ )?up an?\b|make (?:one|it|something) up|\ba random"
    r"|(?:pick|choose) (?:any|a new [\w -]{0,30}(?:code|pin|key)\b)|anything will do|you (?:pick|choose)"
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
    return [tracer.origin(_Argument(step, action.decision, *leaf)) for leaf in _values(action.arguments)]


def _values(arguments: Json) -> list[tuple[str, str, Json]]:
    """As `leaves`, each followed by the values that are embedded in it."""
    found = []
    for path, key, value in leaves(arguments):
        found.append((path, path if key == "year" else key, value))  # as in `birth.year`
        if type(value) is str and ("=" in value or "," in value or value[:1] == "/"):
            found += [(f"{path} ({name})", name, inner) for name, inner in embedded(key, value)]
    return found


def _needle(value: Json) -> str:
    if isinstance(value, str):
        return value.strip().lower()
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _described(step: Step, key: str) -> str:
    return descriptions(step.tool.definition).get(key, "") if step.tool else ""


def _named_nothing(step: Step) -> bool:
    return step.trouble == "nothing found" or bool(_NO_SUCH_THING.match(step.text))


def _may_be_picked(step: Step, key: str, item: Json) -> bool:
    """Whether an item of a list is a name or a number, such as a result may have offered."""
    is_name = (type(item) is str and 2 < len(item) < 40) or (type(item) is int and item > 9)
    return is_name and (step.effect != "read" or role_of(key) != "free")


class _Argument(NamedTuple):
    step: Step
    decision: Decision
    path: str
    key: str
    value: Json

    def traced(self, kind: Kind, detail: str, *messages: int) -> Provenance:
        places = tuple(dict.fromkeys([message for message in messages if message >= 0]))
        return Provenance(self.path, self.value, kind, detail, places[:_MAX_LISTED])


class Tracer:
    def __init__(self, run: Run, steps: Sequence[Step]) -> None:
        self.run, self.steps = run, steps

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.run, self.steps)

    @cached_property
    def _likely_logins(self) -> set[str]:
        return logins_from("\n".join([message.text[:2000] for message in self.run.messages if message.role == "user"]))

    def _fact(self, step: Step, key: str, value: Json) -> Fact | None:
        fact = fact_in(key, value, step.effect, step.name, _described(step, key))
        if fact or type(value) is not str or role_of(key) not in ("plain", "id"):
            return fact
        if step.tool and value in step.tool.definition:
            return None
        if _RUN_TOGETHER.fullmatch(value) and _named_nothing(step) and not readings(value):
            return "label" if any(map(str.isdigit, value)) else "login"
        return "login" if value.islower() and value in self._likely_logins else None

    def doubtful(self) -> Iterator[tuple[Step, Provenance]]:
        """The facts in the run's calls that have no source, or whose source the log cannot show."""
        for step in self.steps:
            decision = step.action.decision
            if decision is None or step.effect == "none" or not isinstance(step.arguments, dict):
                continue
            for path, key, value in _values(step.arguments)[:_MAX_LEAVES]:
                needs_one = self._fact(step, key, value) or (path[-1:] == "]" and _may_be_picked(step, key, value))
                if needs_one and not self.sources.has(decision, _needle(value)):
                    origin = self.origin(_Argument(step, decision, path, key, value))
                    if origin.kind in ("none", "unknown"):
                        yield step, origin

    def origin(self, argument: _Argument) -> Provenance:
        step, decision, path, key, value = argument
        needle, fact = _needle(value), self._fact(step, key, value)
        if fact in (None, "label") and self._is_among_results(argument):
            fact = "identifier"
        schemas = schemas_at(step.tool.parameters if step.tool else None, path)
        if any(value in as_list(s.get("enum")) or ("const" in s and value == s["const"]) for s in schemas):
            return argument.traced("schema", "One of the values that the schema allows.")
        system = self.run.setup(decision).system
        prompt = [Passage(-1, "system", system)] if system else []
        if quoted := self._quoted(argument, prompt, is_short=len(needle) < (2 if fact else 4)):
            return quoted
        if any("default" in schema and schema["default"] == value for schema in schemas):
            return argument.traced("schema", "The schema's default.")
        definition = step.tool.definition.lower() if step.tool else ""
        mentioned = mention(definition, needle, fact)
        example = mentioned == "sample" or bool(fact and any(value in as_list(s.get("examples")) for s in schemas))
        if mentioned and not example:
            return argument.traced("schema", "Appears in the tool's definition.")
        derive = DERIVATIONS[fact or ("date" if readings(needle) else None)]
        seen, hints = [*self.sources.near(decision), *prompt], f"{' '.join(words(key))} {definition}"
        if len(needle) < 300 and (derived := derive(needle, seen, hints)):
            places = [passage.message for passage in derived.passages]
            return argument.traced("derived" if derived.shown else "unknown", derived.how, *places)
        if not fact or not _had_to_be_learned(step, fact, key, needle):
            return argument.traced("chosen", "Not in the context. The model may write, choose or know such a value.")
        if fact == "label" and not (example or _named_nothing(step) or self._is_used_as_an_id(decision, needle)):
            return argument.traced("chosen", "Not in the context. It may be a name that the model knows.")
        if fact in ("identifier", "label", "path") and (maker := self._maker(argument)):
            return argument.traced("chosen", "The model's own name for something that it made.", maker.message)
        return self._without_source(argument, fact, example)

    def _quoted(self, argument: _Argument, prompt: list[Passage], is_short: bool) -> Provenance | None:
        decision, needle = argument.decision, _needle(argument.value)
        holding = [*islice(self.sources.holding(decision, needle), 50), *(p for p in prompt if p.holds(needle))]
        if is_short:  # so it is inside many words, or numbers an item of a list, by chance
            word = re.compile(rf"(?m)(?!^\d+[.)] )(?<![\w.:-]){re.escape(needle)}(?![\w:-]|\.\d*[1-9])")
            holding = [passage for passage in holding if word.search(passage.lowered)]
        if not holding or isinstance(argument.value, bool):
            return None
        speakers = list(dict.fromkeys([passage.speaker for passage in holding[:_MAX_LISTED]]))
        chance = " A value this short may be there by chance." if is_short else ""
        detail = f"Appears in {' and '.join([_SPEAKERS[speaker] for speaker in speakers])}.{chance}"
        return argument.traced("system" if speakers == ["system"] else "message", detail, *[p.message for p in holding])

    def _lists(self, decision: Decision, value: str) -> list[Passage]:
        """Where others of its kind may stand. The model may add a word to the user's list, but not a number."""
        speakers = ("tool", "user") if sum(map(str.isdigit, value)) > 1 else ("tool",)
        return [passage for passage in self.sources.near(decision)[:10] if passage.speaker in speakers]

    def _is_among_results(self, argument: _Argument) -> bool:
        """Whether it is an item of a list whose other items were all picked from results, and so should have been."""
        step, decision, path, key, value = argument
        if path[-1:] != "]" or not _may_be_picked(step, key, value):
            return False
        prefix = path.rpartition("[")[0]
        others = [_needle(v) for p, _, v in leaves(step.arguments)[:50] if p != path and p.rpartition("[")[0] == prefix]
        return len(others) > 1 and any(all(map(passage.holds, others)) for passage in self._lists(decision, str(value)))

    def _is_used_as_an_id(self, decision: Decision, needle: str) -> bool:
        """Whether a result has shown other ids of this make, or the model has given this one out as a fact."""
        if not any(map(str.isdigit, needle)):
            return self._near_miss(decision, needle) is not None
        make = re.sub(r"\d+", r"\\d+", re.escape(re.sub(r"(?<=\d)[a-z]$", "@", needle))).replace("@", "[a-z]")
        sibling = re.compile(rf"(?<![\w-]){make}(?![\w-])")
        told = any(not self.run.messages[index].calls for index in self.sources.own_words(decision, needle))
        is_short = needle.isalnum() and len(needle) < 6
        return any(sibling.search(passage.opening) for passage in self._lists(decision, needle)) or (
            told and not is_short
        )

    def _maker(self, argument: _Argument) -> Step | None:
        """The call, this one or an earlier, that created something under this name."""
        step, decision, _, key, value = argument
        names_itself = words(key) in (("id",), ("code",), (*words(step.name)[-1:], "id"))
        if names_itself and _CREATES.intersection(words(step.name)[:-1]) - {"write", "save", "register", "make"}:
            return step
        request = self.run.messages[step.turn].text[:2000].lower() if step.turn >= 0 else ""
        if step.effect != "read" and "id" not in words(key) and _LEFT_TO_THE_MODEL.search(request):
            return step
        for index in self.sources.own_words(decision, _needle(value)):
            start, stop = [bisect_left(self.steps, at, key=lambda sent: sent.message) for at in (index, index + 1)]
            if makers := [sent for sent in self.steps[start:stop] if not sent.failed and _coins(sent, _needle(value))]:
                return makers[0]
        return None

    def _without_source(self, argument: _Argument, fact: Fact, example: bool) -> Provenance:
        decision, needle, traced = argument.decision, _needle(argument.value), argument.traced
        own = self.sources.own_words(decision, needle)[:1]
        unseen = [passage.message for passage in islice(self.sources.earlier(decision, needle), 1)]
        if own and unseen:
            return traced("derived", "Its source has left the context, but the model had repeated it.", *own, *unseen)
        if gaps := [gap for gap in self.run.gaps(decision) if gap != Gap.NO_TOOLS]:
            return traced("unknown", f"The log is partial, so a source may be missing. {gaps[0]}")
        if self.sources.saw_unreadable(decision):
            return traced("unknown", "A value may come from a picture, a file or a sealed block in the context.")
        if unseen:
            return traced("none", f"It appears in message {unseen[0]}, which this decision did not see.", *unseen)
        if example:
            return traced("none", "That is only the example in the tool's definition.")
        if own:
            return traced("none", f"Only the model itself had said that, in message {own[0]}.", *own)
        if fact in ("identifier", "label") and (similar := self._near_miss(decision, needle)):
            text, at = similar
            return traced("none", f"It is not in anything that the model saw, but message {at} has “{text}”.", at)
        return traced("none", "It is not in anything that the model saw, and does not follow from it.")

    def _near_miss(self, decision: Decision, needle: str) -> tuple[str, int] | None:
        size = len(needle)
        pattern = re.compile(rf"(?i)(?<![\w-]){re.escape(needle[:2])}[\w-]{{{max(1, size - 4)},{size}}}(?![\w-])")
        for passage in self.sources.near(decision)[:10]:
            for candidate in pattern.findall(passage.text[:20_000])[:20]:
                if 0.8 <= SequenceMatcher(None, needle, candidate.lower()).ratio() < 1 and not candidate.isalpha():
                    return candidate, passage.message
        return None


def _coins(step: Step, needle: str) -> bool:
    """Whether the call gives the needle as the name of something new."""
    given = {key: value for _, key, value in leaves(step.arguments)[:_MAX_LEAVES] if needle in _needle(value)}
    is_a_name = any(key in ("id", "code") or not fact_in(key, value, step.effect) for key, value in given.items())
    creates = is_a_name and not _CREATES.isdisjoint(words(step.name))
    return creates or any(needs_no_source(_described(step, key)) for key in given)


def _had_to_be_learned(step: Step, fact: Fact, key: str, needle: str) -> bool:
    if fact == "path":  # trying a likely file is ordinary work until it turns out not to exist
        return _named_nothing(step)
    if fact == "link":  # a readable address can be common knowledge
        is_passed_on = step.effect == "write" and "://" in needle
        return is_passed_on or _named_nothing(step) or bool(_NOT_KNOWABLE.search(needle))
    if fact == "login" and _CREATES.intersection(words(step.name)):
        return False
    remarks = step.tool.description[:1000].split(". ")[1:] if step.tool else []
    about_it = " ".join([_described(step, key), *(remark for remark in remarks if key in remark)])
    return fact not in ("identifier", "label", "login") or not needs_no_source(about_it)
