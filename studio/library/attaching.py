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


def mostly_go_to(called: Counter[str], supplied: Supplied) -> bool:
    names = {tool.name for tool in supplied.tools}
    return 2 * sum(called[name] for name in names) > called.total()


def _judged(target: Target, called: Counter[str], around: Counter[str]) -> Target:
    """One run may call only tools that two agents share, or one that does not exist, so the runs around it decide."""
    if not target.after.tools or target.after.tools == target.before.tools:
        return target
    names = {tool.name for tool in target.after.tools}
    shares_none = len(called) > 1 and not called.keys() & names
    if mostly_go_to(around, target.after) and not shares_none:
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


def attach(library: Library, chosen: Sequence[Target], worker: Executor | None = None) -> set[str]:
    """Returns the ids of those that took it. One that was deleted meanwhile, or changed in the same part, does not."""
    alike: dict[tuple[str, str], list[Target]] = defaultdict(list)
    for target in chosen:
        alike[target.before.text, target.after.text].append(target)
    attached = set[str]()
    for same in alike.values():
        ids = [target.id for target in same]
        attached.update(library.attach(ids, same[0].after, instead_of=same[0].before, worker=worker))
    return attached


def undo(library: Library, chosen: Sequence[Target]) -> None:
    attach(library, [replace(target, before=target.after, after=target.before) for target in chosen])


def passed_over(transcripts: int) -> str:
    return f"Not changed: {figures.count(transcripts, 'transcript')}, deleted or given something else meanwhile."
