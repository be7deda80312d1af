"""What transcripts show about a tool list that its definitions cannot."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

from importers.values import as_dict, as_text, parsed
from storage.model import Json, Text, ToolCall, ToolResult, to_json
from studio.analysis.evidence.effects import failed
from studio.analysis.evidence.vocabulary import split_words
from studio.analysis.run import Action, Run

Place: TypeAlias = tuple[str, str]  # a tool, and the path of a parameter or of a result's field

_TOKEN = re.compile(r"[^\W\d_]+|(?!0\d)\d+")
_NOTHING = re.compile(r"\W*(?:null|none|no (?:\w+ ){0,2}(?:results?|match\w*|found)\b.*|\w+\W+\[\]\W*)?", re.IGNORECASE)
_MAX_VALUE_CHARS, _MAX_RESULT_CHARS = 80, 200_000


@dataclass
class Occurrences:
    """How often something happened, and in which transcripts."""

    count: int = 0
    transcripts: dict[str, None] = field(default_factory=dict)

    def add(self, transcript: str) -> None:
        self.count += 1
        self.transcripts[transcript] = None


@dataclass
class Sent:
    """The values that a parameter was given."""

    all: Occurrences = field(default_factory=Occurrences)
    values: Counter[str] = field(default_factory=Counter)  # as JSON
    traced: int = 0  # ids that a definition, a message or an earlier result held
    untraced: Occurrences = field(default_factory=Occurrences)


@dataclass
class Field:
    """A field of a tool's JSON results."""

    seen: Occurrences = field(default_factory=Occurrences)
    chars: int = 0
    used: bool = False


@dataclass
class Evidence:
    transcripts: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    sent: dict[Place, Sent] = field(default_factory=lambda: defaultdict(Sent))
    fields: dict[Place, Field] = field(default_factory=lambda: defaultdict(Field))
    result_chars: Counter[str] = field(default_factory=Counter)
    longest: dict[str, tuple[int, str]] = field(default_factory=dict)  # most rows in one result, and its transcript
    # The same arguments went to the second tool straight after the first gave an error or nothing.
    switches: dict[tuple[str, str], Occurrences] = field(default_factory=lambda: defaultdict(Occurrences))
    # The first tool was called with the parameters of the second.
    swaps: dict[tuple[str, str], Occurrences] = field(default_factory=lambda: defaultdict(Occurrences))
    # Prompts and definitions recur from one transcript to the next.
    _shared_tokens: Callable[[str], set[str]] = field(default_factory=lambda: lru_cache(maxsize=16)(tokens))

    def add(self, name: str, run: Run) -> None:
        """`name` is how findings refer to this transcript."""
        self.transcripts += 1
        actions = [action for action in run.actions if action.decision]
        self.calls.update(action.call.name for action in actions)
        self._add_arguments(name, run, actions)
        self._add_results(name, run)
        for action in actions:
            if other := _meant_for(run, action):
                self.swaps[action.call.name, other].add(name)
        for first, second in pairwise(actions):
            if _switched(first, second):
                self.switches[first.call.name, second.call.name].add(name)

    def _add_arguments(self, name: str, run: Run, actions: list[Action]) -> None:
        known: set[str] = set()
        read, setups = 0, set()
        for action in actions:
            assert action.decision
            for message in run.messages[read : action.message]:
                if message.role == "system":
                    known |= self._shared_tokens(message.text)
                elif message.role != "assistant":
                    known |= tokens(" ".join([message.text, *(r.text for r in message.results if not failed(r))]))
            read = action.message
            if (setup := run.setup(action.decision)) not in setups:
                setups.add(setup)
                known |= self._shared_tokens(" ".join([setup.system or "", *(tool.definition for tool in setup.tools)]))
            for path, value in values_by_field(as_dict(action.arguments)):
                sent = self.sent[action.call.name, path]
                sent.all.add(name)
                sent.values[to_json(value)[:_MAX_VALUE_CHARS]] += 1
                if value and is_id(path):
                    if tokens(as_text(value)) <= known:
                        sent.traced += 1
                    elif not run.gaps(action.decision):
                        sent.untraced.add(name)

    def _add_results(self, name: str, run: Run) -> None:
        written = [
            part.text if isinstance(part, Text) else part.arguments
            for message in run.messages
            if message.role == "assistant"
            for part in message.parts
            if isinstance(part, Text | ToolCall)
        ]
        said = tokens(" ".join(written))
        last_read = run.decisions[-1].reply[0] if run.decisions else 0
        for answer in run.answers:
            text = answer.result.text
            if answer.message > last_read or len(text) > _MAX_RESULT_CHARS or failed(answer.result):
                continue
            self.result_chars[answer.tool] += len(text)
            if not isinstance(body := parsed(text), dict | list):
                continue
            lists = [body] if isinstance(body, list) else [item for item in body.values() if isinstance(item, list)]
            rows = max(map(len, lists), default=0)
            self.longest[answer.tool] = max(self.longest.get(answer.tool, (0, "")), (rows, name))
            for path, value in values_by_field(body):
                found = self.fields[answer.tool, path]
                found.seen.add(name)
                found.chars += len(str(value)) + len(path.rpartition(".")[2]) + len('"":,')
                if not found.used and value not in (None, ""):
                    # A flag is acted on without being quoted, so it gets the benefit of the doubt.
                    own = tokens(str(value))
                    found.used = isinstance(value, bool) or 2 * len(own & said) > len(own)


def tokens(text: str) -> set[str]:
    """Runs of letters or of digits, so that case, punctuation and leading zeros make no difference."""
    return set(_TOKEN.findall(text.lower()))


def is_id(path: str) -> bool:
    return not {"id", "ids", "uuid", "guid", "uid", "oid", "pk"}.isdisjoint(split_words(path[-200:])[-1:])


def values_by_field(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Each plain value with its path. The keys of a map of records are data, and are written `*`."""
    if isinstance(value, list):
        for item in value:
            yield from values_by_field(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            step = "*" if isinstance(item, dict) and any(map(str.isdigit, key)) else key
            yield from values_by_field(item, f"{path}.{step}" if path else step)
    else:
        yield path, value


def fruitless(result: ToolResult) -> bool:
    return failed(result) or (len(result.text) < 200 and bool(_NOTHING.fullmatch(result.text.strip())))


def _switched(first: Action, second: Action) -> bool:
    if first.call.name == second.call.name or first.decision is second.decision or first.thread != second.thread:
        return False
    values = [sorted(map(to_json, as_dict(action.arguments).values())) for action in (first, second)]
    return bool(values[0] and values[0] == values[1] and first.answer and fruitless(first.answer.result))


def _meant_for(run: Run, action: Action) -> str | None:
    """The one other tool that takes these arguments, when the tool that was called takes none of them."""
    assert action.decision
    tools, given = run.setup(action.decision).by_name, as_dict(action.arguments).keys()

    def names(tool: str) -> set[str]:
        return set(as_dict(as_dict(tools[tool].parameters).get("properties")))

    if not given or action.call.name not in tools or not names(action.call.name) or given & names(action.call.name):
        return None
    fitting = [tool for tool in tools if given <= names(tool)]
    return fitting[0] if len(fitting) == 1 else None
