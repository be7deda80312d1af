"""Corrects estimated sizes by the usage that a transcript reports.

Totals cannot do that, since they include prompts that the log lacks. The growth from one decision to the
next can: whatever stayed the same cancels out.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from storage.model import Decision, Media, Message, Reasoning, Span, ToolResult, Unknown
from studio.analysis.run import Run

# Framing dominates smaller growth; and no two tokenizers differ by more, so something unlogged came or went.
_MIN_GROWTH = 40
_PLAUSIBLE = (0.6, 1.7)


def factor(run: Run, ends: Sequence[int], fixed: Mapping[Decision, object], own_tokenizer: bool) -> float:
    """Reported tokens for each estimated one: the median over the steps that only added text, by their size.

    `ends` are running totals of the messages' sizes, and `fixed` is each call's size without its history.
    """
    steps = sorted(
        (reported / estimated, estimated)
        for reported, estimated in _growth(run, ends, fixed)
        if estimated >= _MIN_GROWTH and _PLAUSIBLE[0] <= reported / estimated <= _PLAUSIBLE[1]
    )
    # One step is no reason to doubt the model's own tokenizer.
    if len(steps) <= own_tokenizer:
        return 1.0
    weights = list(accumulate(size for _, size in steps))
    return next(ratio for (ratio, _), weight in zip(steps, weights, strict=True) if 2 * weight >= weights[-1])


def _growth(run: Run, ends: Sequence[int], fixed: Mapping[Decision, object]) -> Iterator[tuple[int, int]]:
    previous: dict[int, Decision] = {}
    for decision in run.decisions:
        if not decision.usage or not decision.usage.input:
            continue
        earlier, previous[decision.thread] = previous.get(decision.thread), decision
        if not earlier or not earlier.usage or (earlier.model, fixed[earlier]) != (decision.model, fixed[decision]):
            continue
        added = _added(earlier.context, decision.context)
        reported = decision.usage.input - (earlier.usage.input or 0)
        estimated = sum([ends[index + 1] - ends[index] for index in added])
        reply = range(*earlier.reply)
        if not any(_hides_tokens(run.messages[index]) for index in added):
            yield reported, estimated
        elif earlier.usage.output and all(
            _only_thinks(run.messages[index]) if index in reply else _is_plain_result(run.messages[index])
            for index in added
        ):
            # Until the user speaks again, sealed reasoning is read back at the size that it was written.
            yield reported - earlier.usage.output, estimated - (ends[reply.stop] - ends[reply.start])


def _added(earlier: tuple[Span, ...], later: tuple[Span, ...]) -> list[int]:
    """The messages appended to a context; none if it changed in any other way."""
    last = len(earlier) - 1
    if not earlier or len(later) <= last or earlier[:last] != later[:last] or earlier[last][0] != later[last][0]:
        return []
    if later[last][1] < earlier[last][1]:
        return []
    return [index for span in ((earlier[last][1], later[last][1]), *later[last + 1 :]) for index in range(*span)]


def _is_plain_result(message: Message) -> bool:
    return message.role == "tool" and not _hides_tokens(message)


def _only_thinks(message: Message) -> bool:
    return not any(isinstance(part, Media | Unknown) for part in message.parts)


def _hides_tokens(message: Message) -> bool:
    return any(
        isinstance(part, Media | Unknown)
        or (isinstance(part, Reasoning) and part.sealed)
        or (isinstance(part, ToolResult) and part.attachments)
        for part in message.parts
    )
