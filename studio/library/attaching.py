"""Works out what attaching tools, a prompt or a model would do to each transcript, before it is done."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from storage.model import Supplied
from studio.analysis.lint.wording import listed
from studio.analysis.run import Run
from studio.jobs.sharing import in_order
from studio.library import Library
from studio.text import figures

_NAMED = 4


@dataclass(frozen=True)
class Target:
    id: str
    file: str
    before: Supplied
    after: Supplied
    replaces: bool  # something that was attached before
    fits: bool = True  # False if the tools seem to be another agent's
    other_tools: tuple[str, ...] = ()  # then, what it or its file calls instead


def used_parts(run: Run) -> set[str]:
    """Which of "system", "tools" and "model" any call takes from what was attached."""
    return {part for call in run.transcript.decisions for part in run.supplied_parts(call)}


def _only(supplied: Supplied, parts: set[str]) -> Supplied:
    tools, system, model = (part in parts for part in ("tools", "system", "model"))
    return Supplied(
        supplied.tools if tools else (), supplied.system if system else None, supplied.model if model else None
    )


class _Seen(NamedTuple):
    target: Target  # even if nothing changes for it
    format: str
    called: Counter[str]


def _look_at(library: Library, ids: list[str], offered: Supplied, anew: bool) -> list[_Seen]:
    seen = []
    distinct: dict[tuple[str, frozenset[str]], Supplied] = {}  # each is written as text once, and not for each run
    for row, transcript in library.each_stored(ids, missing_ok=True):
        before, run = transcript.supplied, Run(replace(transcript, supplied=offered))
        taken = _only(offered, parts := used_parts(run))
        after = distinct.setdefault((before.text, frozenset(parts)), taken if anew else taken.over(before))
        replaces = not anew and before.over(after) != after
        called = Counter(action.call.name for action in run.actions)
        seen.append(_Seen(Target(row.id, row.file, before, after, replaces), row.format, called))
    return seen


def targets(
    library: Library, ids: Iterable[str], offered: Supplied, *, anew: bool = False, worker: Executor | None = None
) -> list[Target]:
    """The transcripts that would change. Each takes only what its log lacks. `anew` drops what was attached before."""
    tasks = (partial(_look_at, library, batch, offered, anew) for batch in library.batches(ids))
    seen = [each for batch in in_order(worker, tasks) for each in batch]
    by_file, by_format = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[str]](Counter)
    for target, format, called in seen:
        by_file[target.file].update(called)
        by_format[format].update(called)
    found = [each for each in seen if each.target.after != each.target.before]
    if not any(by_file.values()):  # nothing tells one agent from another
        return [target for target, _, _ in found]
    return [_judged(target, called, by_file[target.file] or by_format[format]) for target, format, called in found]


def _judged(target: Target, called: Counter[str], around: Counter[str]) -> Target:
    """One run may call only tools that two agents share, or one that does not exist, so the runs around it decide."""
    if not target.after.tools or target.after.tools == target.before.tools:
        return target
    names = {tool.name for tool in target.after.tools}
    defined = sum(count for name, count in around.items() if name in names)
    shares_none = len(called) > 1 and not called.keys() & names
    if 2 * defined > around.total() and not shares_none:
        return target
    others = tuple(name for name, _ in (called if shares_none else around).most_common() if name not in names)
    return replace(target, fits=False, other_tools=others)


def files(chosen: Sequence[Target]) -> str:
    return listed(list(dict.fromkeys(PurePath(target.file).name for target in chosen)), _NAMED)


def misfit(foreign: Sequence[Target]) -> str:
    """Names the transcripts that the tools do not fit, and says why."""
    others = list(dict.fromkeys(name for target in foreign for name in target.other_tools))
    why = f"most calls go to others ({listed(others, _NAMED)})" if others else "no tool is called"
    return f"{figures.count(len(foreign), 'transcript')} in {files(foreign)}, where {why}"


def replacement(replaced: Sequence[Target]) -> str:
    """Names what would be replaced, and where."""
    lost: dict[str, None] = {}
    for before, after in ((target.before, target.after) for target in replaced):
        if before.tools and before.tools != after.tools:
            lost[f"the {figures.count(len(before.tools), 'tool')}"] = None
        if before.system and before.system != after.system:
            lost["the system prompt"] = None
        if before.model and before.model != after.model:
            lost[f"the model {before.model}"] = None
    return f"{listed(list(lost), _NAMED)} attached to {figures.count(len(replaced), 'transcript')} ({files(replaced)})"


def attach(library: Library, chosen: Sequence[Target], worker: Executor | None = None) -> None:
    _supply(library, [(target.id, target.after) for target in chosen], worker)


def undo(library: Library, chosen: Sequence[Target]) -> None:
    """A transcript that has been deleted since, or has had something else attached, is left alone."""
    _supply(library, [(target.id, target.before) for target in chosen if _has(library, target.id, target.after)])


def _has(library: Library, transcript_id: str, supplied: Supplied) -> bool:
    return any(
        transcript.supplied == supplied for _, transcript in library.each_stored([transcript_id], missing_ok=True)
    )


def _supply(library: Library, wanted: list[tuple[str, Supplied]], worker: Executor | None = None) -> None:
    alike: dict[str, tuple[Supplied, list[str]]] = {}
    for transcript_id, supplied in wanted:
        alike.setdefault(supplied.text, (supplied, []))[1].append(transcript_id)
    for supplied, ids in alike.values():
        library.attach(ids, supplied, anew=True, worker=worker)
