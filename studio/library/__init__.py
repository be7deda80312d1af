"""The stored transcripts, for the page, the command line and notebooks alike."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from importers import wire
from storage import billing, findings, listing, settings, transcripts
from storage.entries import response_key
from storage.model import Analysis, Decision, Finding, StudioError, Supplied, Transcript, digest, to_json
from storage.sqlite.database import Database
from storage.tables.transcripts import TranscriptRow
from studio.analysis.costs.prices import Rates
from studio.analysis.findings.catalogue import own_rules
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.library.analyst import Analyst

_T = TypeVar("_T")
_CACHED_TRANSCRIPTS = 12
_BATCH = 50


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


@cache
def _code_version() -> str:
    """Changes with any code or price list that derived figures come from, so nobody has to remember to."""
    folders = (Path(__file__).parents[1] / "analysis", Path(wire.__file__).parent)
    sources = [path.read_text("utf-8") for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest("".join([version("genai-prices"), *sources]))


@dataclass(frozen=True, eq=False)
class Opened:
    row: TranscriptRow
    run: Run
    analysis: Analysis


class Library:
    def __init__(self, path: Path | str | None = None) -> None:
        self.db = Database(path)
        self._cache: dict[tuple[object, ...], Opened] = {}  # the least recently used first
        self._opening: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def analyst(self, project: str) -> Analyst:
        stored = settings.get(self.db, "analysis", project) or {}
        prices = {model: Rates(**rates) for model, rates in stored.get("prices", {}).items()}
        return Analyst(
            AnalysisSettings(**{**stored, "prices": prices}),
            digest(_code_version() + to_json([stored, own_rules()]))[:8],
        )

    def configure(self, project: str, chosen: AnalysisSettings) -> None:
        """Transcripts are analysed again as they are opened, or all at once by `refresh`."""
        settings.put(self.db, "analysis", asdict(chosen), project)

    def open(self, transcript_id: str) -> Opened:
        """Cached, for stepping through a transcript. Use `each` to go through many."""
        row = transcripts.row(self.db, transcript_id)
        analyst = self.analyst(row.project)
        with self._lock:
            opening = self._opening.setdefault(transcript_id, threading.Lock())
        with opening:  # requests for one transcript arrive together, and share one load
            with self._lock:
                opened = self._cache.pop(_state(row, analyst), None)
            opened = opened or self._load(transcript_id, lambda _: analyst)
            with self._lock:
                self._cache[_state(opened.row, analyst)] = opened
                if len(self._cache) > _CACHED_TRANSCRIPTS:
                    del self._cache[next(iter(self._cache))]
        return opened

    def each(self, transcript_ids: Iterable[str]) -> Iterator[Opened]:
        analyst_of = cache(self.analyst)
        return (self._load(transcript_id, analyst_of) for transcript_id in transcript_ids)

    def _load(self, transcript_id: str, analyst_of: Callable[[str], Analyst]) -> Opened:
        load = partial(transcripts.load, self.db, transcript_id, wire.decode, lambda name: analyst_of(name).stamp)
        row, transcript, analysis = load()
        while analysis is None:
            transcripts.save(self.db, [analyst_of(row.project).again(row, transcript)])
            row, transcript, analysis = load()
        return Opened(row, Run(transcript), analysis)

    def stored(self, transcript_id: str) -> tuple[TranscriptRow, Transcript]:
        """A transcript without its analysis."""
        return transcripts.load(self.db, transcript_id, wire.decode, lambda _: "")[:2]

    def findings(self, opened: Opened) -> list[Finding]:
        """Those that are neither dismissed nor muted."""
        silenced = findings.silenced(self.db, opened.row, opened.analysis.findings)
        return [finding for finding in opened.analysis.findings if finding.key not in silenced]

    def copied(self, opened: Opened) -> set[Decision]:
        """The decisions that an earlier transcript holds too, and is billed for."""
        row, run = opened.row, opened.run
        keys = billing.billed_elsewhere(self.db, row.pk) if row.copied_decisions else None
        return {d for d in run.decisions if keys and response_key(row.project, run.transcript, d) in keys}

    def attach(self, transcript_ids: Iterable[str], supplied: Supplied, *, anew: bool = False) -> None:
        """Supplies what the logs lack, and analyses the transcripts again. `anew` drops what was supplied before."""

        def changed(row: TranscriptRow, old: Transcript) -> tuple[TranscriptRow, Transcript]:
            return row, replace(old, supplied=supplied if anew else supplied.over(old.supplied))

        self._analyse(changed(*self.stored(transcript_id)) for transcript_id in transcript_ids)

    def stale(self, project: str) -> list[str]:
        """Transcripts that were analysed by other code or with other settings."""
        return listing.stale_ids(self.db, project, self.analyst(project).stamp)

    def refresh(self, project: str) -> None:
        def readable() -> Iterator[tuple[TranscriptRow, Transcript]]:
            for transcript_id in self.stale(project):
                try:
                    yield self.stored(transcript_id)
                except transcripts.Damaged:  # opening it says so, and the others stay usable
                    transcripts.restamp(self.db, transcript_id, self.analyst(project).stamp)
                except transcripts.NotFound:  # deleted meanwhile
                    continue

        self._analyse(readable())

    def _analyse(self, stored: Iterable[tuple[TranscriptRow, Transcript]]) -> None:
        analyst_of = cache(self.analyst)
        for batch in batched(stored, _BATCH):
            transcripts.save(self.db, [analyst_of(row.project).again(row, transcript) for row, transcript in batch])
        self.forget()

    def delete(self, transcript_ids: Iterable[str]) -> tuple[int, list[str]]:
        """Returns how many went, replays of them included, and the files that may still hold their text."""
        removed = transcripts.remove(self.db, transcript_ids)
        self.forget()
        path = self.db.path
        copies = [*map(Path, settings.get(self.db, "backups") or ()), *path.parent.glob(f"{path.name}.v*.backup")]
        log = [] if self.db.empty_log() else [f"{path}-wal"]
        return removed, [*log, *(str(copy) for copy in copies if copy.exists())]

    def backup(self, target: Path) -> None:
        self.db.backup(target)
        known = settings.get(self.db, "backups") or []
        with suppress(StudioError):  # a read-only database cannot note it, and the copy is whole all the same
            settings.put(self.db, "backups", list(dict.fromkeys([*known, str(target.absolute())])))

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()


def _state(row: TranscriptRow, analyst: Analyst) -> tuple[object, ...]:
    """Differs whenever any process has changed the transcript."""
    return row.id, row.digest, row.revision, row.copied_decisions, analyst.stamp
