"""Rules about whether a model can tell which tool to call."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from importers.values import dig
from storage.model import Severity
from studio.analysis.lint.subject import Hit, Subject, Tool
from studio.analysis.lint.wording import ACTIONS, action, clipped, listed, meaning, overlap, words
from studio.figures import count

MANY_TOOLS, TOO_MANY_TOOLS = 13, 20
_NEIGHBOURS, _MAX_PAIRS = 128, 200

_STEERS = re.compile(
    r"\b(?:instead|rather than|prefer|unlike|not for|(?:do not|don't|never) (?:use|call)|only (?:use|call)"
    r"|(?:use|call) (?:this |it )?(?:tool |function )?(?:only|when|if|after|before|first))\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:may|might|maybe|could|perhaps|possibly|potentially|probably|sometimes|generally|usually|typically"
    r"|various|somewhat|kind of|sort of|in (?:some|certain) (?:cases|situations)|and so on|etc)\b",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\W*(?:todo|tbd|fixme|n/?a|none|description|no description\b.*|lorem ipsum.*)\W*", re.I)
_EMPTY_WORDS = meaning(
    """get fetch search list create update delete send run do handle process perform manage op entity thing stuff
    response input output payload helper util utility handler generic general misc default main func fn
    wrapper foo bar baz dummy my"""
)
# These are the real subject of some products, and a placeholder in others.
_BROAD_WORDS = meaning("call action operation task item object record result resource value request service method")
_MACHINERY = meaning("db database sql postgres mysql mongo redis elasticsearch es http rest rpc grpc graphql endpoint")
_METHODS = {"get", "post", "put", "patch", "delete"}
_GENERATED_NAME = re.compile(r"(?:Api|Controller)[._]|(?:^|_)api_v\d|^(?:get|post|put|patch|delete)_(?:api|v\d)_")
_ROUTE = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE) +/\S*")
_KEY = re.compile(r"(?:^|_)(?:id|uuid|number|key|slug|path|url|name)$")
_MODES = {"action", "operation", "op", "mode", "command", "cmd", "method", "subcommand", "verb"}
_CONDITION = re.compile(r"\b(?:required|only|ignored|needed|used)\b[^.]{0,40}\b(?:if|when|for|with|of|by)\b", re.I)


def confusable_tools(subject: Subject) -> Iterator[Hit]:
    # Sorting puts look-alikes side by side, so a very long list needs no comparison of every pair.
    tools = sorted(subject.tools, key=lambda tool: (sorted(tool.things), tool.name))
    pairs = ((first, second) for at, first in enumerate(tools, 1) for second in tools[at : at + _NEIGHBOURS])
    hits = (_confusion(subject, *pair) for pair in pairs if pair[0].name != pair[1].name)
    return islice(filter(None, hits), _MAX_PAIRS)


def _confusion(subject: Subject, first: Tool, second: Tool) -> Hit | None:
    severity, reason = _likeness(first, second) or (None, "")
    if severity and (first.is_named_in(second.description) or second.is_named_in(first.description)):
        severity, reason = None, ""
    if not (severity or first.name in subject.evidence.calls or second.name in subject.evidence.calls):
        return None
    names = (min(first.name, second.name), max(first.name, second.name))
    swaps, switches = (
        [tallies[pair] for pair in (names, names[::-1]) if pair in tallies]
        for tallies in (subject.evidence.swaps, subject.evidence.switches)
    )
    swapped, switched = (sum(tally.count for tally in tallies) for tallies in (swaps, switches))
    if not (severity or swapped > 1 or (switched > 2 and first.effect == second.effect)):
        return None
    sentences = [f"{listed(names)} {reason or 'are mixed up in the transcripts'}."]
    if swapped:
        sentences.append(f"{count(swapped, 'call')} sent one of them the other's parameters.")
    if switched:
        sentences.append(
            f"{count(switched, 'time')}, one gave an error or nothing and the same arguments then went to the other."
        )
    seen_in = dict.fromkeys(name for tally in swaps + switches for name in tally.transcripts)
    message = " ".join([*sentences, "Say in each when to use the other, or merge them."])
    return Hit("warning" if swapped > 1 else severity or "note", names, message, seen_in)


def _likeness(first: Tool, second: Tool) -> tuple[Severity, str] | None:
    if first.meaning == second.meaning and first.meaning and words(first.description) == words(second.description):
        return "warning", f"have the same description, “{clipped(first.description).rstrip('.')}”"
    actions = {first.action, second.action}
    reads = actions - {""} <= {"get", "search", "list"} and "write" not in (first.effect, second.effect)
    if len(actions) > 1 and not (reads and ("" not in actions or first.things != second.things)):
        return None
    shared = overlap(first.meaning, second.meaning)
    if first.things != second.things and shared < 0.6:
        return None
    if any(_STEERS.search(tool.description) for tool in (first, second)):
        return None
    inputs = [frozenset(parameter.name for parameter in tool.arguments) for tool in (first, second)]
    if inputs[0] != inputs[1] and _one_of_many(first, second):
        return None
    if first.things == second.things:
        if not first.action and sorted(first.words) == sorted(second.words) and first.words != second.words:
            return None  # a_to_b and b_to_a
        thin = not first.things or min(len(tool.meaning - tool.things) for tool in (first, second)) <= 3
        sure = (shared >= 0.5 or thin) and (len(actions) == 1 or inputs[0] == inputs[1] or thin)
        return "warning" if sure else "note", "have names that mean the same, and neither says when to prefer the other"
    # Descriptions from one template are clear enough when each repeats what sets its own name apart.
    apart = [(a.things - b.things) & (a.meaning - b.meaning) for a, b in ((first, second), (second, first))]
    if any(apart) or (not first.action and first.meaning == second.meaning):
        return None
    sure = shared >= 0.8 and len(actions) == 1 and (first.meaning ^ second.meaning).isdisjoint(ACTIONS.values())
    return "warning" if sure else "note", "have nearly the same description, and neither says when to prefer the other"


def _one_of_many(first: Tool, second: Tool) -> bool:
    """Listing or searching records, and reading one of them by its key, are a natural pair."""
    keyed = [any(parameter.required for parameter in tool.takes(_KEY)) for tool in (first, second)]
    many = ["list" in tool.meaning | {tool.action} or tool.words[-1].endswith("s") for tool in (first, second)]
    actions = {first.action, second.action}
    return actions <= {"get", "search", "list"} and many[0] != many[1] and (keyed[many[0]] or "list" in actions)


def weak_description(subject: Subject) -> Iterator[Hit]:
    advice = "Say what it does and returns, when to use it, and when not to."
    for tool in subject.tools:
        quoted, length = f"“{clipped(tool.description).rstrip('.')}”", len(words(tool.description))
        added = tool.meaning - meaning(tool.name[-200:]) - _EMPTY_WORDS
        hedges = [hedge.lower() for hedge in _HEDGE.findall(tool.description)]
        if not length or (length < 30 and _PLACEHOLDER.fullmatch(tool.description)):
            yield tool.hit("warning", f"{tool.name} has no description. {advice}")
        elif not added and length <= 8:
            # Where nothing is changed and the name is specific, saying the name again may be all there is to say.
            unclear = tool.effect == "write" or not tool.things - _EMPTY_WORDS or length <= 2
            message = f"The description of {tool.name}, {quoted}, adds nothing to its name. {advice}"
            yield tool.hit("warning" if unclear else "note", message)
        elif length <= 4:
            yield tool.hit("note", f"The description of {tool.name} is only {quoted}. {advice}")
        elif len(hedges) >= 4 and len(hedges) * 20 > length:
            yield tool.hit("warning", f"The description of {tool.name} hedges ({listed(hedges)}). {advice}")


def vague_name(subject: Subject) -> Iterator[Hit]:
    advice = "Name the outcome, as in find_unpaid_invoices."
    for tool in subject.tools:
        named, described = meaning(" ".join(tool.words)), len(tool.meaning - _EMPTY_WORDS - _BROAD_WORDS)
        message = f"The name {tool.name} does not say what the tool works on. {advice}"
        if tool.words in ([""], ["add"]):
            continue
        if named <= _EMPTY_WORDS:
            # A lone verb can be clear beside a namespace or a good description.
            lone_verb = len(tool.words) == 1 and bool(tool.action) and (described > 5 or "__" in tool.name)
            yield tool.hit("note" if lone_verb or described > 15 else "warning", message)
        elif named <= _EMPTY_WORDS | _BROAD_WORDS and (described <= 5 or not tool.action):
            yield tool.hit("note", message)
        elif named & _MACHINERY and named <= _EMPTY_WORDS | _BROAD_WORDS | _MACHINERY:
            yield tool.hit("note", f"The name {tool.name} says how the tool is built, not what it is for. {advice}")


def too_many_tools(subject: Subject) -> Iterator[Hit]:
    loaded = [tool for tool in subject.offered if not dig(tool.spec.raw, "defer_loading")]
    if len(loaded) < MANY_TOOLS:
        return
    message = (
        f"{len(loaded):,} tools are offered at once. Choice gets worse from the teens, and every call pays for all."
    )
    unused = [tool.name for tool in loaded if not subject.evidence.calls[tool.name]]
    if unused and subject.evidence.transcripts >= 20:
        message += f" Never called in {subject.evidence.transcripts:,} transcripts: {listed(unused)}."
    advice = "Merge tools, disclose them by namespace, or delegate to a sub-agent."
    yield Hit("warning" if len(loaded) > TOO_MANY_TOOLS else "note", (), f"{message} {advice}")


def endpoint_mirror(subject: Subject) -> Iterator[Hit]:
    advice = "The model has to work out the sequence. Offer one tool for each thing that a user wants done."
    methods = defaultdict(set)
    for tool in subject.tools:
        methods[tool.things].add(tool.words[0])
    copied = {things for things, verbs in methods.items() if len(verbs & _METHODS) >= 3}
    routes = [tool.name for tool in subject.tools if _is_route(tool) or tool.things in copied]
    if len(routes) >= 3:
        yield Hit("warning", tuple(routes), f"{len(routes)} tools copy routes of a web API: {listed(routes)}. {advice}")
        return
    resources = defaultdict(list)
    for tool in subject.tools:
        if tool.action in ("get", "list", "create", "update", "delete") and tool.things:
            resources[tool.things].append(tool)
    whole = [tools for tools in resources.values() if len({tool.action for tool in tools}) >= 3]
    if len(names := [tool.name for tools in whole for tool in tools]) >= 5:
        message = f"{len(names)} tools are plain create, read, update and delete calls: {listed(names)}. {advice}"
        yield Hit("note", tuple(names), message)


def _is_route(tool: Tool) -> bool:
    return bool(_GENERATED_NAME.search(tool.name) or _ROUTE.search(tool.description))


def mode_flag(subject: Subject) -> Iterator[Hit]:
    for tool in subject.tools:
        for flag in tool.arguments:
            modes = [choice for choice in flag.choices[:100] if isinstance(choice, str) and choice]
            if len(modes) < 2 or flag.is_list or _MODES.isdisjoint(flag.words):
                continue
            # A "mode" or a "method" is as often a setting of one job as a choice between jobs.
            is_action = not {"mode", "method"} & {*flag.words} or {"GET", "POST"} <= {*modes}
            others = [parameter for parameter in tool.arguments if parameter is not flag and not parameter.required]
            mentions = re.compile(rf"\b(?:{'|'.join(map(re.escape, [flag.name, *modes]))})\b", re.IGNORECASE)
            tied = [
                other.name
                for other in others
                if mentions.search(other.description) and (is_action or _CONDITION.search(other.description))
            ]
            branches = any(key in tool.schema for key in ("if", "oneOf", "anyOf", "allOf"))
            jobs = {action(mode) for mode in modes} - {""} if is_action and others else set()
            if tied or branches or (is_action and others):
                depends = f", and whether to send {listed(tied)} depends on it" if tied else ""
                yield tool.hit(
                    "warning" if branches or len(tied) > 1 or len(jobs) > 1 else "note",
                    f"{flag.name} switches {tool.name} between {listed(modes)}{depends}. "
                    "Make one tool for each, with its own required parameters.",
                )
