"""A transcript's latest bisect, for the chart on the timeline."""

from urllib.parse import urlencode

from storage import replays
from storage.model import JsonObject
from studio.analysis.statistics import wilson
from studio.library import Library


def chart(library: Library, transcript_id: str) -> JsonObject | None:
    if not (rows := replays.of_decision(library.db, transcript_id, "d1", "bisect")):
        return None
    # Slow to load, and most transcripts have no bisect.
    from studio.replay.rerun import reruns
    from studio.replay.rerun.results import Bisect

    bisect = reruns.load(library, rows[0].id)
    assert isinstance(bisect, Bisect)
    found = bisect.conclusion
    points = [
        {"step": bisect.cases[start - 1].step, "name": bisect.name_of(start), **point._asdict()}
        | {"interval": wilson(point.met, point.samples), "lost": bool(found and found.decision == start)}
        for start, point in bisect.points.items()
        if point.samples
    ]
    return {
        "points": points,
        "sentence": found.sentence if found else "This bisect is not finished.",
        "address": f"/replays?{urlencode({'project': bisect.row.project, 'id': bisect.row.id})}",
    }
