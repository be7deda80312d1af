"""From a transcript to all that is stored of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from importers import wire
from storage.entries import Entry, Identity, entry
from storage.model import Transcript
from storage.packing import Packed, pack, unpack
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

if TYPE_CHECKING:
    from storage.tables.transcripts import TranscriptRow


@dataclass(frozen=True)
class Analyst:
    """Turns a project's transcripts into entries that can be stored."""

    settings: AnalysisSettings
    stamp: str

    def entry(self, identity: Identity, transcript: Transcript, packed: Packed) -> Entry:
        # Imported here so that reading stored results does not load the rules.
        from studio.analysis.analyse import analyse
        from studio.analysis.tool_profile import tool_profile

        run = Run(transcript)
        analysis = analyse(run, self.settings)
        profile = tool_profile(run, analysis)
        return entry(identity, transcript, packed, analysis, profile, title=run.title, stamp=self.stamp)

    def again(self, row: "TranscriptRow", transcript: Transcript) -> Entry:
        return self.entry(Identity.after(row), transcript, pack(transcript))

    def entries(self, work: list[tuple[Identity, Packed]]) -> list[Entry]:
        """For another process, to which packed text travels far more cheaply than records."""
        return [self.entry(identity, unpack(p.text, p.shared, wire.decode), p) for identity, p in work]
