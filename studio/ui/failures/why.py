"""What went wrong: the failed runs in groups, each with an example and the ways on to a fix.

Address: `page`, of the groups.
"""

import time
from functools import partial
from urllib.parse import urlencode
from weakref import WeakKeyDictionary

import streamlit as st

from storage import listing, tool_measures, transcripts
from storage.model import StudioError
from studio.analysis.explain import wording
from studio.analysis.explain.differences import Fault
from studio.analysis.run import Run
from studio.intake import background as analysis
from studio.jobs import background
from studio.library import failure_steps, failures
from studio.library.failure_steps import Mark
from studio.library.failures import COMPARED, PLACED, Comparison, Group, Summary
from studio.text.figures import count
from studio.ui import links, list_filter, markup
from studio.ui.failures import basis
from studio.ui.markup import Markup
from studio.ui.session import library, project

_WAIT_SECONDS = 0.35
_PAGE_ROWS = 10
_EXAMPLE_CHARS = 56
_WRITE = markup.explained("write", "A call that changes something, such as a booking, and did not fail.")
_HEADER = (
    "What went wrong first, and an example",
    "Failed runs",
    "Tasks",
    markup.explained("Passed too", "Passed runs that the same comparison puts in this group."),
    "",
)
_marks: WeakKeyDictionary[Comparison, dict[tuple[str, int], Mark | None]] = WeakKeyDictionary()


def tab(wanted: listing.Filter) -> None:
    with st.container():  # always there, so that what follows keeps its place and its state
        comparison = _comparison()
    if not comparison:
        return
    summary = comparison.summary(wanted)
    if not summary.failed:
        _no_failures(wanted, summary)
    else:
        _headline(summary)
        _groups(comparison, summary)
    basis.draw(comparison, is_needed=_lacks_expectations(summary))


def _comparison() -> Comparison | None:
    """A large project is compared on a thread. Until that ends, the page says so above any earlier figures."""
    task = st.session_state.pop("finished_comparison", None)
    task = task or background.start("The comparison", partial(failures.prepare, library(), project()))
    deadline = time.monotonic() + _WAIT_SECONDS
    is_changing = bool(_changes())
    task.join(max(deadline - time.monotonic(), 0))
    if task.failure:
        raise StudioError(task.failure)
    if task.is_alive() or is_changing:
        st.fragment(_waiting, run_every=1 if is_changing else 0.25)(task, is_changing)
    return failures.latest(library(), project())


def _changes() -> str:
    """What is still being done to the runs."""
    if (job := st.session_state.get("import_job")) and job.project == project() and job.task.is_alive():
        return "An import is still running, so figures may change."
    stale = analysis.refresh(library(), project())
    return f"Analysing {count(stale, 'transcript')} again, so figures may change." if stale else ""


def _waiting(task: background.Task, was_changing: bool) -> None:
    if was_changing and (changes := _changes()):
        st.caption(changes)
    elif not task.is_alive():
        st.session_state["finished_comparison"] = None if was_changing else task
        st.rerun()
    elif failures.latest(library(), project()):
        st.caption("Comparing the runs again, so the figures below may be out of date.")
    else:
        st.caption("Comparing the runs…")


def _among(outcome: str, key: str | None = None, about: str | None = None) -> dict[str, str]:
    """The list's parameters for the runs behind a figure."""
    chosen = {"failure": key, "about": about} if key and about else {}
    return {**list_filter.params(), "outcome": outcome, **chosen}


def _runs(label: object, outcome: str, key: str | None = None, about: str | None = None) -> Markup:
    return markup.link(label, "transcripts", **_among(outcome, key, about))


def _no_failures(wanted: listing.Filter, summary: Summary) -> None:
    if wanted.narrows:
        st.info("No failed run matches the filters.")
    elif any(group.passed for group in summary.every):
        st.info("No run is marked as failed.")
    else:
        st.info("No run has an outcome yet. Say which ones failed, and they are grouped here by what went wrong.")
    if not summary.no_outcome:
        return
    unknown = _among(listing.UNKNOWN_OUTCOME)
    links.link(f"Mark the {count(summary.no_outcome, 'run')} with no outcome", "transcripts", **unknown)
    links.link("Label a sample with your team, in a review", "review", new=1, **list_filter.params())
    st.caption("Or take the outcome from a field of the log, or from a sheet with the columns source_id and outcome:")
    st.code("studio import runs.jsonl --outcome-from FIELD\nstudio mark --file outcomes.csv", None, width=520)


def _lacks_expectations(summary: Summary) -> bool:
    uncompared = summary.unexplained.get("uncompared")
    return bool(uncompared and 0 < len(uncompared.failed) == summary.failed)


def _headline(summary: Summary) -> None:
    failed = _runs(count(summary.failed, "failed run"), "failed")
    if _lacks_expectations(summary):
        markup.line("Nothing says yet what the ", failed, " should have done.", style="lead")
        return
    placed = _runs(f"{summary.placed:,}", "failed", PLACED, "runs with a wrong or missing write")
    markup.line(
        "A ", _WRITE, " is missing, extra or different in ", placed, " of ", failed, f". {wording.CAVEAT}", style="lead"
    )
    notes: list[object] = []
    for source, runs in summary.sources.most_common():
        words = wording.SOURCES[source]
        notes += [_runs(f"{runs:,}", "failed", source, f"runs compared with {words}"), f" compared with {words}. "]
    if compared := summary.passed_compared:
        flagged = _runs(f"{summary.passed_flagged:,}", "passed", PLACED, "runs with a wrong or missing write")
        of = _runs(count(compared, "passed run"), "passed", COMPARED, "runs that were compared")
        notes += ["The same comparison flags ", flagged if summary.passed_flagged else "none", " of ", of, ". "]
    if summary.no_outcome:
        notes += ["Left out: ", _runs(count(summary.no_outcome, "run"), listing.UNKNOWN_OUTCOME), " with no outcome."]
    markup.line(*notes, style="quiet")


def _groups(comparison: Comparison, summary: Summary) -> None:
    groups = [group for group in summary.groups if group.failed]
    rest = [group for group in summary.unexplained.values() if group.failed]
    tables = st.container()
    shown = groups[markup.page_of(len(groups), "page", _PAGE_ROWS)]
    row = partial(_row, comparison, summary.failed)
    if shown:
        with tables:
            markup.table(_HEADER, map(row, shown), "groups")
    if rest:
        markup.table(("Not explained by a write", *_HEADER[1:3], "", ""), map(row, rest), "groups")


def _row(comparison: Comparison, failed: int, group: Group) -> list[object]:
    title = wording.title(group.place)
    about = f"“{title}”"
    among = _among("failed", group.key, about)
    heading, actions = [markup.text(title, "name")], []
    if example := _example(comparison, group.failed.first()):
        transcript_id, mark = example
        place = {"t": transcript_id, "list": urlencode(among)}
        tool = group.place.tool if isinstance(group.place, Fault) else None
        heading.append(markup.text(mark.sentence if mark else "", "quiet"))
        decision = mark and mark.decision and mark.decision.step
        actions.append(markup.link("Open the example", "debugger", step=mark and mark.step, **place))
        actions.append(markup.link("Edit & replay", "debugger", step=decision, view="edit", tool=tool, **place))
    actions.append(markup.link("Review", "review", new=1, **among))
    passed = len(group.passed) if isinstance(group.place, Fault) else None
    return [
        markup.stack(*heading),
        _runs(markup.share(f"{len(group.failed) / failed:.0%}", len(group.failed), failed), "failed", group.key, about),
        _runs(f"{len(group.tasks):,}", "failed", group.key, about) if group.tasks else "–",
        _runs(f"{passed:,}", "passed", group.key, about) if passed else "" if passed is None else "0",
        markup.stack(*actions, style="actions"),
    ]


def _example(comparison: Comparison, pk: int) -> tuple[str, Mark | None] | None:
    """Its id and its first mark. None if it has been deleted, or is damaged."""
    known = _marks.setdefault(comparison, {})
    try:
        [transcript_id] = tool_measures.ids(comparison.db, [pk])
        state = transcript_id, transcripts.row(comparison.db, transcript_id).revision
        if state not in known:
            found = failure_steps.explain(comparison, pk, Run(library().stored(transcript_id)[1]), _EXAMPLE_CHARS)
            known[state] = next(iter(found.marks), None) if found else None
    except (ValueError, StudioError):
        return None
    return transcript_id, known[state]
