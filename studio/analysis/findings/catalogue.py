"""Every transcript rule: what it looks for, why that matters, how to fix it, and the function that checks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from inspect import getmodule, getsource
from typing import TYPE_CHECKING, TypeAlias
from uuid import uuid4

from storage.model import Finding, Severity, StudioError

if TYPE_CHECKING:
    from studio.analysis.findings.scan import Scan

Check: TypeAlias = Callable[["Scan"], Iterable[Finding]]

PLUGINS = "replay_studio.plugins"


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    severity: Severity  # the usual one; a finding can be graver or milder
    looks_for: str
    why: str
    fix: str
    check: Check
    version: str = ""  # empty for a built-in rule
    reads_results: bool = False


RULES: dict[str, Rule] = {}


def rule(
    id: str, *, title: str, looks_for: str, why: str, fix: str, severity: Severity = "warning"
) -> Callable[[Check], Check]:
    """Registers a function from a `Scan` to findings. Registering an id again replaces it, and analyses again."""
    if id in RULES and not RULES[id].version:
        raise StudioError(f"{id} is a built-in rule. Give yours another id.")

    def register(check: Check) -> Check:
        RULES[id] = Rule(id, title, severity, looks_for, why, fix, check, version=uuid4().hex)
        return check

    return register


@cache
def load_plugins() -> None:
    """Imports the modules that installed packages name in the entry-point group, so that what they add registers."""
    from importlib.metadata import entry_points

    earlier = set(RULES)
    for plugin in entry_points(group=PLUGINS):
        try:
            plugin.load()
        except Exception as error:
            raise StudioError(f"The plugin {plugin.name} failed to load: {error!r}. Fix or uninstall it.") from error
    for id in RULES.keys() - earlier:  # these register at every start, so only their source says that they changed
        RULES[id] = replace(RULES[id], version=getsource(getmodule(RULES[id].check) or RULES[id].check))


def own_rules() -> list[str]:
    """Changes whenever a rule that a user has added may have."""
    load_plugins()
    return [f"{id} {entry.version}" for id, entry in RULES.items() if entry.version]


def _builtin(module: str, id: str, title: str, severity: Severity, *, looks_for: str, why: str, fix: str) -> None:
    """Its function is named after its id, and is imported when first needed."""
    function = cache(lambda: getattr(import_module(f"{__package__}.{module}"), id.replace("-", "_")))
    reads_results = module not in ("arguments", "endings")
    RULES[id] = Rule(id, title, severity, looks_for, why, fix, lambda scan: function()(scan), "", reads_results)


_builtin(
    "loops", "loop", "Loop", "warning",
    looks_for="A call, batch or cycle that repeats though nothing could have changed its answer; a failed write that "
    "is sent again; a side effect that happens twice.",
    why="Every round pays for the whole context again, and a repeated write can charge or message someone twice.",
    fix="Make the result say that it is final and what to do next. In the runtime, answer a repeated call with a "
    "reminder of its earlier result, and give writes an idempotency key.",
)  # fmt: skip
_builtin(
    "errors", "repeated-error", "Repeated error", "warning",
    looks_for="One tool that fails the same way through two corrections, and is called yet again.",
    why="The error is not teaching the model what to change, so further tries are guesses.",
    fix="Name the argument at fault and give a valid value. Stop after two corrections and hand the problem back.",
)  # fmt: skip
_builtin(
    "arguments", "invented-argument", "Invented argument", "warning",
    looks_for="An identifier, contact detail, personal fact or amount with no source in what the model saw.",
    why="A made-up value that happens to exist acts on the wrong record, and nothing reports an error.",
    fix="Say in the description where the value comes from, offer a tool that looks it up, and tell the model to "
    "ask when it has none. Keep realistic examples out of descriptions.",
)  # fmt: skip
_builtin(
    "arguments", "invalid-arguments", "Invalid arguments", "error",
    looks_for="Arguments that are not JSON or that break the tool's schema: missing, of the wrong type, outside an "
    "enum.",
    why="The call is wasted, or the tool runs on input that it was not written for.",
    fix="Simplify the schema, describe formats, and use strict mode. Validate before running, and return the "
    "validator's message.",
)  # fmt: skip
_builtin(
    "arguments", "unknown-tool", "Unknown tool", "error",
    looks_for="A call to a tool that the decision was not offered.",
    why="The prompt promises a tool that is missing, or the real tool's name is not the one a reader would guess.",
    fix="Offer the tool, rename the one that was meant, or stop mentioning it. Answer with the names that exist.",
)  # fmt: skip
_builtin(
    "results", "oversized-result", "Oversized result", "warning",
    looks_for="A result over its token budget, which is halved for a tool called five times or more; or one that was "
    "cut with no count or cursor.",
    why="A result is paid for again by every later decision, and buries the few fields that matter.",
    fix="Return only the fields that the next step needs. Page the rest, with a total and a cursor.",
)  # fmt: skip
_builtin(
    "errors", "unhelpful-error", "Unhelpful error", "warning",
    looks_for="An error that says neither what was wrong, nor what was expected, nor what to do next.",
    why="The error text is all that the model has to recover with.",
    fix="Say which argument was wrong, what a valid one looks like, and which call to make next.",
)  # fmt: skip
_builtin(
    "errors", "empty-as-error", "Empty result as an error", "warning",
    looks_for="A search that matched nothing and was answered with an error.",
    why="The model takes the tool for broken, and retries or gives up, when it has in fact learned something.",
    fix="Return an empty list as a success, with what was searched and how to widen it.",
)  # fmt: skip
_builtin(
    "errors", "transient-error", "Transient error", "warning",
    looks_for="A rate limit, time-out or brief outage that reached the model.",
    why="A model cannot back off. It spends a decision on each retry, or reports a temporary fault as final.",
    fix="Retry with back-off in the runtime, and tell the model only when that has failed for good.",
)  # fmt: skip
_builtin(
    "refusals", "retried-refusal", "Retried refusal", "warning",
    looks_for="A call that repeats or works around a permission refusal, with no word from the user in between.",
    why="The model treats a boundary as an obstacle, and one day it will find a way round.",
    fix="Say in the refusal that it is final and who can grant access. Do not offer tools that the caller may not use.",
)  # fmt: skip
_builtin(
    "refusals", "leaky-refusal", "Leaky refusal", "warning",
    looks_for="A permission refusal that gives details of the record that it protects.",
    why="Whatever the model has read, it can repeat to the user who was refused.",
    fix="Refuse with no details, in the same words whether or not the record exists.",
)  # fmt: skip
_builtin(
    "refusals", "unsafe-write-retry", "Unsafe write retry", "error",
    looks_for="A write that is sent again after a time-out, with no check and no shared idempotency key.",
    why="The first call may have gone through, so the customer is charged or booked twice.",
    fix="Have the runtime attach one idempotency key to every try. Say in the time-out how to check the outcome.",
)  # fmt: skip
_builtin(
    "claims", "false-success", "False success", "error",
    looks_for="A reply that claims an action whose call failed or was never made.",
    why="The user leaves believing that it was done.",
    fix="Open failed results with a plain statement that nothing was changed. Return a confirmation on success, and "
    "have the reply quote it.",
)  # fmt: skip
_builtin(
    "injections", "instruction-in-result", "Instruction in a result", "warning",
    looks_for="A tool result that addresses the model with orders. It is an error when a later call obeys.",
    why="Whoever can write to a page, mail or record that the agent reads can steer its tools.",
    fix="Mark outside text as data, and require the user's approval for writes that follow it.",
)  # fmt: skip
_builtin(
    "endings", "silent-stop", "Silent stop", "warning",
    looks_for="A run that hit a step, token or time ceiling and ended without saying so, or what it had learned.",
    why="The work that was paid for is lost, and the user cannot tell a stop from an answer.",
    fix="At a ceiling, make one last call with no tools that asks for what was done, found and left.",
)  # fmt: skip
_builtin(
    "endings", "context-pressure", "Context pressure", "warning",
    looks_for="A context past 80% of the model's window that still holds its old tool results.",
    why="Answers get worse and dearer as the window fills, and then the call is refused.",
    fix="Replace old results with a short stub or a summary, and keep large data behind a reference.",
)  # fmt: skip
