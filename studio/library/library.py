"""The stored transcripts, for the page, the command line and notebooks alike."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from importers import wire
from storage import arrivals, billing, entries, findings, results, settings, transcripts, watching
from storage.documents import Damaged
from storage.model import Analysis, Costs, Decision, Finding, Outcome, StudioError, Supplied, Transcript, to_json
from storage.scans import Results, RuleInfo, StoredResults
from storage.sqlite.database import Database
from storage.tables.transcripts import TranscriptRow
from studio.analysis.analyst import Analyst
from studio.analysis.costs.prices import Rates
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.jobs import locks
from studio.jobs.sharing import in_order
from studio.library import budgets, repricing, supplying
from studio.library.assembling import assemble_many
from studio.library.deleted import names_of_deleted
from studio.library.writer import Writer

_T = TypeVar("_T")
_CACHED_TRANSCRIPTS = 12
_BATCH = 50
_BATCH_MESSAGES = 2000
_MESSAGES_PER_RUN = 5  # a run is as much work as this many, besides its own
_BATCH_LOCKS = 16
_LONGEST_BATCH_SECONDS = 10
_ATTEMPTS = 3  # a transcript that is being recorded may never stand still
_WAITS = "The run may still be going. It is checked once it has ended."


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


@dataclass(frozen=True, eq=False)
class Opened:
    row: TranscriptRow
    run: Run
    analysis: Analysis
    rules: Mapping[str, RuleInfo]  # of every finding, even if this process lacks the rule's code
    results_key: int  # differs after its results have changed
    arrived_at: float | None = None  # of its latest step, if the run may still be going
    checked_decisions: int | None = None  # if its findings cover only so many

    def still_going(self, arrived_at: float | None) -> "Opened":
        """Without what only a finished run can show."""
        if arrived_at is None:
            return self
        found = tuple(finding for finding in self.analysis.findings if finding.rule not in arrivals.RULES_THAT_WAIT)
        unchecked = {**self.analysis.unchecked, **dict.fromkeys(arrivals.RULES_THAT_WAIT, _WAITS)}
        analysis = replace(self.analysis, findings=found, unchecked=unchecked)
        return replace(self, analysis=analysis, arrived_at=arrived_at)


class Library:
    def __init__(self, path: Path | str | None = None) -> None:
        self.db = Database(path)
        self._cache: dict[tuple[object, ...], Opened] = {}  # the least recently used first
        self._opening: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        # Damaged transcripts, and those in which a rule has failed again. Only `refresh` returns to them.
        self._given_up: set[tuple[str, int, str]] = set()
        self._assembling = threading.Lock()
        self._damaged_groups: set[int] = set()

    def __reduce__(self) -> tuple[Callable[[Path], "Library"], tuple[Path]]:
        """A second process that is sent a library opens the database for itself."""
        return _library_at, (self.db.path,)

    def analyst(self, project: str) -> Analyst:
        stored = settings.get(self.db, "analysis", project) or {}
        prices = {model: Rates(**rates) for model, rates in stored.get("prices", {}).items()}
        chosen = AnalysisSettings(**{**stored, "prices": prices})
        return Analyst.of(project, chosen, results.added_rules(self.db, project))

    def configure(self, project: str, chosen: AnalysisSettings) -> None:
        """What the change affects is worked out again as transcripts are opened, or all at once by `refresh`."""
        settings.put(self.db, "analysis", asdict(chosen), project)

    def catch_up(self, project: str | None = None, transcript_id: str | None = None) -> None:
        """Assembles the entries that have been added since: all, a project's, or those of one transcript."""
        waiting = entries.pending(self.db, project, transcript_id)
        batches: dict[tuple[str, int], list[int]] = defaultdict(list)
        for group in sorted(waiting):
            batches[waiting[group], group // _BATCH].append(group)
        # Processes that meet a long backlog share it: each passes over what another has in hand, until the end.
        for patience in (0, _LONGEST_BATCH_SECONDS) if len(waiting) > _BATCH else ():
            for name, number in list(batches):
                with locks.claim(self.db.path, f"batch{number % _BATCH_LOCKS}", patience) as is_mine:
                    if is_mine:
                        self._assemble(name, batches.pop((name, number)))
        for (name, _), groups in batches.items():
            self._assemble(name, groups)

    def _assemble(self, project: str, groups: list[int]) -> None:
        with self._assembling:  # requests for one transcript arrive together, and share one assembly
            if still := sorted(entries.pending(self.db, project).keys() & groups):
                writer = Writer(self.db, self.analyst(project))
                # Opening a damaged one says so, and the others stay usable.
                self._damaged_groups |= assemble_many(self.db, writer, project, still)

    def open(self, transcript_id: str) -> Opened:
        """Cached, for stepping through a transcript. Use `each` to go through many."""
        self.catch_up(transcript_id=transcript_id)
        return self.open_as_stored(transcript_id)

    def open_as_stored(self, transcript_id: str) -> Opened:
        """Without the entries that have come since it was last assembled."""
        row = transcripts.row(self.db, transcript_id)
        analyst = self.analyst(row.project)
        with self._lock:
            opening = self._opening.setdefault(transcript_id, threading.Lock())
        with opening:  # requests for one transcript arrive together, and share one load
            going = arrivals.going(self.db)
            state = _state(row, results.key(self.db, row), going.get(row.pk), analyst)
            with self._lock:
                opened = self._cache.pop(state, None)
            if opened is None:
                [opened] = self._load([transcript_id], lambda _: analyst)
                opened = opened.still_going(arrivals.going(self.db).get(row.pk))
            with self._lock:
                # Earlier states of a growing run would push out every other transcript.
                self._cache = {key: other for key, other in self._cache.items() if other.row.id != opened.row.id}
                self._cache[_state(opened.row, opened.results_key, opened.arrived_at, analyst)] = opened
                if len(self._cache) > _CACHED_TRANSCRIPTS:
                    del self._cache[next(iter(self._cache))]
        return opened

    def each(self, transcript_ids: Iterable[str]) -> Iterator[Opened]:
        self.catch_up()
        analyst_of, going = cache(self.analyst), arrivals.going(self.db)
        loaded = (opened for batch in batched(transcript_ids, _BATCH) for opened in self._load(batch, analyst_of))
        return (opened.still_going(going.get(opened.row.pk)) for opened in loaded)

    def _load(self, transcript_ids: list[str], analyst_of: Callable[[str], Analyst]) -> Iterator[Opened]:
        batch = transcripts.Batch(self.db, transcript_ids)
        stored = results.load_many(self.db, batch.rows.values())
        for transcript_id in transcript_ids:
            row, transcript = batch.load(transcript_id, wire.decode)
            yield self._analysed(analyst_of(row.project), row, transcript, stored.get((row.id, row.revision)))

    def _analysed(
        self, analyst: Analyst, row: TranscriptRow, transcript: Transcript, stored: StoredResults | None
    ) -> Opened:
        run = Run(transcript)
        retry = (row.id, row.revision, analyst.version) not in self._given_up
        if stored and stored.costs and analyst.is_complete(stored.result_set, retry=retry):
            done, found, costs = stored.result_set, stored.findings, stored.costs
        else:
            fresh, costs = self._complete(analyst, row, run, stored)
            done, found = fresh.result_set, fresh.findings
            results.save(self.db, _updates(row, stored, fresh))
            saved = transcripts.row(self.db, row.id)
            row = saved if saved.revision == row.revision else row  # it may have grown since it was read
        run = run if (shown := as_marked(row, transcript)) is transcript else Run(shown)
        return Opened(row, run, analyst.analysis(done, found, costs), analyst.rules, done.key)

    def _complete(
        self, analyst: Analyst, row: TranscriptRow, run: Run, stored: StoredResults | None
    ) -> tuple[Results, Costs]:
        fresh, costs = analyst.complete(run, stored)
        if fresh.result_set.has_failure:
            self._given_up.add((row.id, row.revision, analyst.version))
        return fresh, costs

    def stored(self, transcript_id: str) -> tuple[TranscriptRow, Transcript]:
        """A transcript without its analysis."""
        return transcripts.load(self.db, transcript_id, wire.decode)

    def each_stored(
        self, transcript_ids: Iterable[str], *, missing_ok: bool = False
    ) -> Iterator[tuple[TranscriptRow, Transcript]]:
        """As `stored`, for many. `missing_ok` passes over those that have been deleted."""
        for ids in batched(transcript_ids, _BATCH):
            batch = transcripts.Batch(self.db, ids)
            yield from (batch.load(id, wire.decode) for id in ids if id in batch.rows or not missing_ok)

    def findings(self, opened: Opened) -> list[Finding]:
        """Those that are neither dismissed nor muted."""
        silenced = findings.silenced(self.db, opened.row, opened.analysis.findings)
        return [finding for finding in opened.analysis.findings if finding.key not in silenced]

    def copied(self, opened: Opened) -> set[Decision]:
        """The decisions that are held more than once, and billed elsewhere."""
        positions = billing.copies(self.db, opened.row.pk) if opened.row.copied_decisions else ()
        return {call for position, call in enumerate(opened.run.transcript.decisions) if position in positions}

    def batches(self, transcript_ids: Iterable[str]) -> list[list[str]]:
        """Parts of about equal work, each small enough to be held in memory."""
        ids = list(transcript_ids)
        sizes = transcripts.message_counts(self.db, ids)
        batches: list[list[str]] = []
        room = 0
        for id in ids:
            if room <= 0:
                batches.append([])
                room = _BATCH_MESSAGES
            batches[-1].append(id)
            room -= _MESSAGES_PER_RUN + sizes.get(id, 0)
        return batches

    def attach(
        self,
        transcript_ids: Iterable[str],
        supplied: Supplied,
        *,
        instead_of: Supplied | None = None,
        worker: Executor | None = None,
    ) -> list[str]:
        """Supplies what the logs lack, and returns the ids of those that took it.

        `instead_of` is what they were seen to have. It is taken off, and whatever has been attached since stays.
        """
        batches = self.batches(dict.fromkeys(transcript_ids))
        tasks = (partial(self._attach, batch, supplied, instead_of) for batch in batches)
        attached = [id for ids in in_order(worker, tasks) for id in ids]
        self.forget()
        return attached

    def _attach(self, batch: list[str], supplied: Supplied, instead_of: Supplied | None) -> list[str]:
        analyst_of, attached = cache(self.analyst), []
        while batch:  # again for any that another process rewrote meanwhile
            prepared = supplying.prepare(self.db, analyst_of, batch, supplied, instead_of)
            written = transcripts.save(self.db, prepared)
            attached += [each.identity.id for each in prepared if each.identity.id in written]
            batch = [each.identity.id for each in prepared if each.identity.id not in written]
        return attached

    def stale(self, project: str) -> list[str]:
        """Transcripts that lack entries or results. After `refresh` there are none, so a page can wait.

        A run that is still going lacks entries again and again, so those do not count.
        """
        analyst = self.analyst(project)
        lacking = results.lacking(self.db, project, partial(analyst.is_complete, retry=True))
        unanalysed = [id for id, revision in lacking if (id, revision, analyst.version) not in self._given_up]
        groups = entries.pending(self.db, project).keys() - self._damaged_groups - arrivals.growing(self.db).keys()
        # Entries that are in no transcript yet will make one, which has no id so far.
        growing = (entries.holders(self.db, groups) or [""]) if groups else []
        return list(dict.fromkeys(unanalysed + growing))

    def refresh(self, project: str) -> None:
        """Runs what is out of date and nothing else, and tries again each rule that has failed."""
        self.catch_up(project)
        analyst = self.analyst(project)
        is_complete = partial(analyst.is_complete, retry=True)
        if results.lacking(self.db, project, is_complete):
            repricing.reprice(self.db, analyst)
            budgets.pass_over_unaffected(self.db, analyst)
            self._refresh_all(analyst, [id for id, _ in results.lacking(self.db, project, is_complete)])

    def _refresh_all(self, analyst: Analyst, waiting: list[str]) -> None:
        for _ in range(_ATTEMPTS):
            waiting = [id for batch in batched(waiting, _BATCH) for id in self._refresh_batch(analyst, batch)]

    def _refresh_batch(self, analyst: Analyst, transcript_ids: list[str]) -> list[str]:
        """Returns those that another process changed meanwhile."""
        batch, updates = transcripts.Batch(self.db, transcript_ids), []
        stored_results = results.load_many(self.db, batch.rows.values())
        for transcript_id, row in batch.rows.items():  # without those deleted meanwhile
            try:
                _, transcript = batch.load(transcript_id, wire.decode)
            except Damaged:  # opening it says so, and the others stay usable
                self._given_up.add((transcript_id, row.revision, analyst.version))
                continue
            stored = stored_results.get((row.id, row.revision))
            updates += _updates(row, stored, self._complete(analyst, row, Run(transcript), stored)[0])
        written = results.save(self.db, updates)
        return [update.row.id for update in updates if update.row.id not in written]

    def delete(self, transcript_ids: Iterable[str]) -> tuple[int, list[str]]:
        """Returns how many went, replays of them included, and the files that may still hold their text."""
        ids, removed = list(transcript_ids), None
        for attempt in range(1, _ATTEMPTS + 1):
            self.catch_up()
            self._keep_from_watchers(ids)
            with suppress(transcripts.StillArriving):
                removed = transcripts.remove(self.db, ids, even_if_pending=attempt == _ATTEMPTS)
                break
        assert removed is not None
        self.forget()
        path = self.db.path
        copies = [*map(Path, settings.get(self.db, "backups") or ()), *path.parent.glob(f"{path.name}.v*.backup")]
        log = [] if self.db.empty_log() else [f"{path}-wal"]
        return removed, [*log, *(str(copy) for copy in copies if copy.exists())]

    def _keep_from_watchers(self, transcript_ids: list[str]) -> None:
        """Their files are still there, and may be read again."""
        watched = watching.projects(self.db)
        for batch in batched(transcript_ids if watched else (), 4 * _BATCH):
            names = {}
            for transcript_id in batch:
                with suppress(transcripts.NotFound, Damaged):
                    row, transcript = self.stored(transcript_id)
                    if row.project in watched:
                        names[row.id] = names_of_deleted(row, transcript)
            watching.note_deleted(self.db, names)

    def backup(self, target: Path) -> None:
        self.db.backup(target)
        known = settings.get(self.db, "backups") or []
        with suppress(StudioError):  # a read-only database cannot note it, and the copy is whole all the same
            settings.put(self.db, "backups", list(dict.fromkeys([*known, str(target.absolute())])))

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()


@cache
def _library_at(path: Path) -> Library:
    return Library(path)


def as_marked(row: TranscriptRow, transcript: Transcript) -> Transcript:
    """With the outcome and the task that count. Rules read, and bundles hold, the log's own."""
    if (row.outcome, row.task) == (transcript.outcome, transcript.task):
        return transcript
    return replace(transcript, outcome=cast(Outcome | None, row.outcome), task=row.task)


def _updates(row: TranscriptRow, stored: StoredResults | None, fresh: Results) -> list[results.Update]:
    """None if nothing has changed, as when a rule fails in the same way again."""
    if stored and stored.result_set == fresh.result_set and not fresh.figures:
        return []
    return [results.Update(row, stored.result_set.key if stored else None, fresh)]


def _state(
    row: TranscriptRow, results_key: int | None, arrived_at: float | None, analyst: Analyst
) -> tuple[object, ...]:
    """Differs whenever any process has changed the transcript, its marks or its results."""
    stored = row.id, row.digest, row.revision, row.copied_decisions, results_key, arrived_at
    marked = row.outcome, row.task, row.model, row.started_at, to_json(row.fields)
    return *stored, *marked, analyst.version, *analyst.rules.values()
