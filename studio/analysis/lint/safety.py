"""Rules about what a call can cost or break."""

import re
from collections import defaultdict
from collections.abc import Iterator

from importers.values import as_dict, dig
from studio.analysis.effects import is_shell
from studio.analysis.lint.subject import Hit, Subject
from studio.analysis.lint.wording import clipped, listed, meaning

_MANY_ROWS, _ENOUGH_TRANSCRIPTS, _WORTH_SAYING, _MAX_TEMPERATURE = 100, 10, 0.05, 0.2

_PAGING = re.compile(
    r"limit|cursor|offset|(?:^|_)(?:page|top|k|n|count|first|size|num)(?:_|$)|max_(?:res|item|row|rec|hit|match)"
)
_BOUNDED = re.compile(
    r"\b(?:at most|up to|top|first|only|max(?:imum)?(?: of)?|no more than|latest|last|the) "
    r"(?:\d+|one|two|three|five|ten|twenty)\b|pagina|cursor|truncat|\blimit|\bcapped"
    r"|\b(?:single|best match|exactly one)",
    re.IGNORECASE,
)
_EVERYTHING = re.compile(r"\b(?:all|every|entire|complete|full)\b", re.IGNORECASE)
_GROWING = meaning(
    "order customer record row log event message email transaction ticket invoice document product entry payment"
)

_DESTROYS = {"delete", "destroy", "drop", "purge", "wipe", "erase", "terminate", "cancel", "remove", "uninstall"}
_SPENDS = {"pay", "charge", "refund", "transfer", "withdraw", "buy", "purchase", "book", "wire"}
_PAYS = re.compile(r"(?:send|make|create|place)_(?:payment|money|order)")
_ERASES = re.compile(r"permanently (?:delet|remov|clos|eras)", re.IGNORECASE)
_PREVIEWS = {"prepare", "preview", "draft", "propose", "quote", "stage"}
_CONFIRM_FLAG = re.compile(r"^(?:user_|is_|i_|are_you_)?(?:confirm(?:ed|ation)?|sure|really)(?:_delet\w+|_cancel\w*)?$")
_TOKEN = re.compile(r"^(?!(?:api|auth|access|page)_)(?:\w+_)?token$|^(?:approval|preview|quote|plan|draft)_id$")
_IDEMPOTENCY = re.compile(r"idempoten|request_(?:id|key)|dedup|client_(?:token|ref)|nonce")
_SAFE_TO_REPEAT = re.compile(r"idempoten|safe to (?:retry|repeat)|only (?:be \w+ )?once", re.IGNORECASE)
_RECOVERABLE = re.compile(
    r"\b(?:can be (?:undone|restored|recovered)|reversible|trash|recycle bin|soft.delet|(?:changes|deletes) nothing"
    r"|does not (?:change|delete|cancel|charge|move))",
    re.IGNORECASE,
)
_FOR_GOOD = re.compile(r"permanent|irreversibl|cannot be (?:undone|recovered|restored)", re.IGNORECASE)

_RUNS_CODE = re.compile(
    r"\b(?:run|execut|evaluat)\w* (?:\w+ ){0,4}(?:(?:shell|bash|terminal|system) commands?"
    r"|(?:python|javascript|arbitrary) (?:code|script|command|python))",
    re.IGNORECASE,
)
_CODE = re.compile(r"(?:^|_)(?:command|commands|cmd|code|script|source)$")
_LIMITS = re.compile(
    r"sandbox|isolated|container|read.only|no (?:network|internet)|without (?:network|internet)|allow.?list|whitelist"
    r"|time.?out|time limit|restricted|killed after",
    re.IGNORECASE,
)

_ROLE = (
    r"(?:admin(?:istrator)?|manager|supervisor|staff|owner|moderator|superuser|guest|intern|employee|(?:premium|paid"
    r"|paying|free(?:.tier)?|pro|enterprise|regular|authori[sz]ed|privileged) (?:user|customer|member))s?\b"
)
_RESTRICTIONS = (
    r"\bonly (?:\w+ ){0,3}ROLE (?:\w+ ){0,3}(?:may|can|are|is|should)\b",
    r"\bROLE[ -]only\b",
    r"\bonly .{3,50} (?:(?:are|is) (?:allowed|permitted|authori[sz]ed) to|(?:may|can) (?:use|call))\b",
    r"\b(?:only|unless|except)\b.{0,80}\b(?:is|are|has|have|for|by|to) (?:\w+ ){0,2}['\"]?ROLE",
    r"\b(?:restricted to |reserved for |limited to |non-)ROLE",
    r"\b(?:never|do not|don't) (?:use|call|run)\b.{0,60}\b(?:for|user is(?: not)?) (?:an? )?ROLE",
    r"\buser is(?: not|n't)? an? ROLE.{0,60}\b(?:use|call)\b",
    r"\bROLE (?:users? )?(?:may not|must not|cannot|can't|(?:are|is) not (?:allowed|permitted))",
)
_RESTRICTS = re.compile("|".join(_RESTRICTIONS).replace("ROLE", _ROLE), re.IGNORECASE)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")
_FIXED_SAMPLING = re.compile(r"(?:^|/)(?:o\d|gpt-[5-9])|reasoner")


def unbounded_result(subject: Subject) -> Iterator[Hit]:
    advice = "Cap it, say the cap, and return a total and a cursor."
    for tool in subject.tools:
        if tool.effect == "write" or tool.takes(_PAGING) or _BOUNDED.search(tool.description):
            continue
        rows, transcript = subject.evidence.longest.get(tool.name, (0, ""))
        plural = tool.words[-1].endswith("s") and meaning(tool.words[-1]) & _GROWING
        every = "all" in tool.words or re.search(r"(?i)\b(?:all|list of) (?:\w+ ){0,2}\w+s\b", tool.description[:60])
        finds = tool.action == "search" and tool.words[-1].endswith("s")
        lists = (
            tool.action == "list" or "search" in tool.words or finds or (tool.effect == "read" and (plural or every))
        )
        if rows >= _MANY_ROWS:
            yield tool.hit(
                "warning", f"{tool.name} states no limit, and returned {rows:,} rows at once. {advice}", [transcript]
            )
        elif lists:
            unfiltered = not any(parameter.required for parameter in tool.arguments)
            sure = (
                unfiltered
                and tool.things & _GROWING
                and _EVERYTHING.search(f"{' '.join(tool.words)} {tool.description}")
            )
            seen = f" Its longest result had {rows:,}." if rows else ""
            message = f"{tool.name} states no limit on the rows that it returns.{seen} {advice}"
            yield tool.hit("warning" if sure and not rows else "note", message, [transcript] * bool(rows))


def unused_result_field(subject: Subject) -> Iterator[Hit]:
    unused = defaultdict(list)
    for (name, path), found in subject.evidence.fields.items():
        if not found.used and len(found.seen.transcripts) >= _ENOUGH_TRANSCRIPTS:
            unused[name].append((path, found))
    for tool in subject.tools:
        fields = sorted(unused[tool.name], key=lambda item: -item[1].chars)
        share = sum(found.chars for _, found in fields) / (subject.evidence.result_chars[tool.name] or 1)
        if share >= _WORTH_SAYING:
            seen_in = dict.fromkeys(name for _, found in fields for name in found.seen.transcripts)
            yield tool.hit(
                "note",
                f"About {min(share, 1):.0%} of the text that {tool.name} returns is fields that the model never quoted "
                f"or passed on in {len(seen_in):,} transcripts: {listed(path for path, _ in fields)}. "
                "It may still read them, so replay without them before you drop them.",
                seen_in,
            )


def unguarded_write(subject: Subject) -> Iterator[Hit]:
    two_steps = "Split it in two: one call that previews and returns a token, and one that commits with that token."
    previews = [tool for tool in subject.tools if _PREVIEWS.intersection(tool.words)]
    for tool in subject.tools:
        if tool.effect in ("read", "none") or tool in previews or any(p.required for p in tool.takes(_TOKEN)):
            continue
        if any(preview.is_named_in(tool.text) for preview in previews):
            continue
        named, hints = {*tool.words}, as_dict(dig(tool.spec.raw, "annotations"))
        destroys = hints.get("destructiveHint", bool(named & _DESTROYS or _ERASES.search(tool.description)))
        hands_over = tool.words[:2] == ["transfer", "to"]
        spends = (
            tool.effect == "write" and bool(named & _SPENDS or _PAYS.match("_".join(tool.words))) and not hands_over
        )
        flags = [p for p in tool.takes(_CONFIRM_FLAG) if p.types == {"boolean"} or 0 < len(p.choices) <= 2]
        repeatable = hints.get("idempotentHint") or _SAFE_TO_REPEAT.search(tool.description) or tool.takes(_IDEMPOTENCY)
        if flags:
            message = f"{tool.name} is guarded by {flags[0].name}, which the model sets itself. {two_steps}"
            yield tool.hit("warning" if destroys or spends or flags[0].required else "note", message)
        elif destroys and not _RECOVERABLE.search(tool.description):
            message = f"One call of {tool.name} takes effect at once, with nothing to confirm it. {two_steps}"
            yield tool.hit("warning" if _FOR_GOOD.search(tool.description) else "note", message)
        elif spends and not repeatable:
            yield tool.hit("note", f"{tool.name} has no idempotency key, so a retry may do it twice. Add one.")


def unsandboxed_execution(subject: Subject) -> Iterator[Hit]:
    for tool in subject.tools:
        runs = {"python", "code", "script", "javascript", "ipython"} & {*tool.words} and (
            tool.action == "run" or {"eval", "repl", "interpreter"} & {*tool.words} or len(tool.words) == 1
        )
        shell = is_shell(tool.name) and (tool.action in ("run", "") and tool.effect != "read")
        takes_code = tool.spec.kind == "freeform" or any(not p.choices for p in tool.takes(_CODE))
        if (
            (shell or runs or _RUNS_CODE.search(tool.description[:200]))
            and takes_code
            and not _LIMITS.search(tool.text)
        ):
            yield tool.hit(
                "note" if _LIMITS.search(subject.system or "") else "warning",
                f"{tool.name} runs commands or code and states no limits. Run it in a sandbox, and say what it can "
                "reach and how long it may take.",
            )


def permission_in_prompt(subject: Subject) -> Iterator[Hit]:
    for sentence in _SENTENCE.split(subject.system or "") if subject.tools else ():
        if _RESTRICTS.search(sentence := sentence[:600]):
            said = meaning(sentence)
            named = [tool.name for tool in subject.tools if tool.is_named_in(sentence)]
            described = [t.name for t in subject.tools if t.things and meaning(" ".join(t.words)) <= said]
            if (
                named
                or described
                or re.search(r"\b(?:tools?|functions?|use|call)\b", sentence)
                or any(t.things & said for t in subject.tools)
            ):
                yield Hit(
                    "warning" if named or described else "note",
                    tuple(named or described),
                    f"The system prompt decides who may do what: “{clipped(sentence, 200)}” A model can be "
                    "talked out of that. Build the tool list for each caller, and check the right on the server.",
                )


def high_temperature(subject: Subject) -> Iterator[Hit]:
    request = subject.request
    places = (request, *(request.get(key) for key in ("generationConfig", "generation_config", "inferenceConfig")))
    thinks = dig(request, "thinking", "type") in ("enabled", "adaptive") or _FIXED_SAMPLING.search(
        str(request.get("model"))
    )
    for temperature in (dig(place, "temperature") for place in places):
        if subject.offered and not thinks and type(temperature) in (int, float) and temperature > _MAX_TEMPERATURE:
            message = f"The request samples at temperature {temperature}, so the choice of tool varies between runs."
            yield Hit("note", (), f"{message} Use {_MAX_TEMPERATURE} or less.")
