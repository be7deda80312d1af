"""Every decision's request and response, exactly as the log has them. Nothing is masked here."""

import json
from collections.abc import Iterable, Iterator

from storage.model import JsonObject
from studio.library import Opened


def records(opened: Opened) -> Iterator[JsonObject]:
    """A call that failed has an `error` and no `decision`."""
    run = opened.run
    for decision, cost in zip(run.transcript.decisions, opened.analysis.costs.decisions, strict=True):
        yield {
            "transcript": opened.row.id,
            "decision": decision.number,
            "step": decision.step,
            "api": decision.api,
            "fidelity": run.fidelity(decision),
            "gaps": run.gaps(decision),
            "supplied": run.supplied_parts(decision),
            "request": run.request(decision),
            "response": decision.response,
            "reply": [run.messages[index].raw for index in range(*decision.reply)],
            "error": decision.error,
            "input_tokens_reported": decision.usage and decision.usage.input,
            "input_tokens_estimated": cost.estimate,
        }


def lines(transcripts: Iterable[Opened], *, failed_calls: bool = False) -> Iterator[bytes]:
    for opened in transcripts:
        for record in records(opened):
            if failed_calls or record["error"] is None:
                yield json.dumps(record, separators=(",", ":")).encode() + b"\n"
