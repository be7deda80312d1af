"""One HTTP request and its response, as a model call. The address's query and most headers go no further than here."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from importers.calls.exchange import Exchange
from importers.credentials import without_keys
from importers.entries import Assembler, Part
from importers.report import FileReport
from importers.sources.apis.call_logs import CallLog
from importers.values import as_dict, as_time, dig, parsed
from importers.wire import WIRES
from importers.wire.client_options import kept_headers
from importers.wire.detect import api_of_call, api_of_response, api_of_url, model_of_url, path_of
from importers.wire.streams import assemble
from importers.wire.streams.framing import unpacked
from storage.gaps import Gap
from storage.model import Json, JsonObject, StudioError, to_json

_MAX_NOTED_PATHS = 5


@dataclass(frozen=True, slots=True)
class HttpCall:
    url: str
    request: Json  # a body: parsed, text or bytes
    response: Json
    status: int | None = None
    error: str | None = None
    headers: Json = None  # of the request
    started_at: float | None = None
    seconds: float | None = None
    metadata: JsonObject = field(default_factory=dict)

    def exchange(self, **fields: Any) -> Exchange | None:
        """None if this is not a model call. `fields` are those of `Exchange`."""
        request = parsed(unpacked(self.request))
        if self.request is not None and not isinstance(request, dict):
            return None
        response, stream_error = assemble(self.response)
        if self.request is None:
            api = None if self.url else api_of_response(response)
            request, fields = {}, {**fields, "recorded": False, "gaps": (Gap.NO_REQUEST,)}
        else:
            api = api_of_call(self.url, request, response)
        if api is None:
            return None
        error = self.error or stream_error
        if error or (self.status or 200) >= 400 or not WIRES[api].reply(as_dict(response)):
            sent = [self.url, self.headers, request, self.metadata]
            error, response = error and without_keys(error, sent), parsed(without_keys(to_json(response), sent))
        return Exchange(
            api,
            request,
            response,
            status=self.status,
            error=error,
            model=model_of_url(self.url),
            started_at=self.started_at or as_time(dig(response, "created") or dig(response, "created_at")),
            seconds=self.seconds,
            metadata=self.metadata,
            headers=kept_headers(WIRES[api], self.headers, request),
            **fields,
        )

    def refuse_if_damaged(self) -> None:
        """A call to a model's address whose body cannot be read is a loss, unlike a request to another address."""
        if api_of_url(self.url) and isinstance(body := parsed(unpacked(self.request)), str) and body.startswith("{"):
            raise StudioError("Skipped: its request body is cut off or not valid JSON. Record it again in full.")


class OtherRequests:
    """Requests in a recording that are not model calls."""

    def __init__(self) -> None:
        self._paths: Counter[str] = Counter()

    def add(self, url: str) -> None:
        # Only the end: a token can sit in the middle of a path, as a webhook's does.
        last = path_of(url).rpartition("/")[2]
        self._paths[f"/{last}" if re.fullmatch(r"[A-Za-z_.]{1,20}", last) else "others"] += 1

    def note(self, report: FileReport) -> None:
        if count := self._paths.total():
            listed = ", ".join(f"{path} ({n:,})" for path, n in self._paths.most_common(_MAX_NOTED_PATHS))
            what = "1 request is not a model call" if count == 1 else f"{count:,} requests are not model calls"
            report.note(f"Left out: {what} to a known API: {listed}.")


def parts_of(calls: Iterable[tuple[str, HttpCall]], report: FileReport, assembler: Assembler) -> Iterator[Part]:
    """The conversations in a recording, given each call with its place in the file."""
    log, others = CallLog(assembler, report), OtherRequests()
    for place, call in calls:
        with report.guard(place):
            if exchange := call.exchange():
                log.add(exchange, place)
            else:
                call.refuse_if_damaged()
                others.add(call.url)
    others.note(report)
    return log.parts()
