"""From a transcript to all that is stored of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from importers import wire
from storage.entries import Derived, Entry, Identity, derived, stored_text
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

    def derive(self, identity: Identity, transcript: Transcript) -> Derived:
        # Imported here so that reading stored results does not load the rules.
        from studio.analysis.analyse import analyse
        from studio.analysis.health.tool_profile import tool_profile

        run = Run(transcript)
        analysis = analyse(run, self.settings)
        profile = tool_profile(run, analysis)
        return derived(identity, transcript, analysis, profile, title=run.title, stamp=self.stamp)

    def derive_packed(self, work: list[tuple[Identity, Packed]]) -> list[Derived]:
        """For another process, to which packed text travels far more cheaply than records."""
        return [self.derive(identity, unpack(packed.text, packed.shared, wire.decode)) for identity, packed in work]

    def entry(self, identity: Identity, transcript: Transcript) -> Entry:
        return Entry(identity, stored_text(transcript, pack(transcript)), self.derive(identity, transcript))

    def again(self, row: "TranscriptRow", transcript: Transcript) -> Entry:
        return self.entry(Identity.after(row), transcript)
