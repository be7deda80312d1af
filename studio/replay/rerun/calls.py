"""Answers the calls of one sample: from the recording before the fork, and from the model after it."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import httpx2
from starlette.responses import JSONResponse, Response

from importers.calls.exchange import Exchange
from importers.values import as_dict, parsed
from importers.wire.detect import api_of_call
from importers.wire.streams.framing import unpacked
from storage.model import Api, JsonObject, StudioError
from studio.jobs.budget import NOTHING, Bill, CapReached, Halt
from studio.jobs.calls import Caller, ModelReply, longest_reply, own_limit
from studio.jobs.journal import Journal
from studio.loopback.answering import AgentRequest, api_error
from studio.loopback.server import NOT_PASSED_ON
from studio.providers import REPLAY_APIS, local_model
from studio.providers.errors import ProviderError
from studio.providers.registry import limit_key, provider_for
from studio.replay.edits.model import Edits
from studio.replay.playback.samples import Arm
from studio.replay.rerun.recording import Diverged, Playback, Recording, error_status, response_of
from studio.replay.rerun.relay import Relay, as_it_came, written
from studio.replay.rerun.requests import Request
from studio.replay.rerun.server_history import ServerHistory
from studio.replay.rerun.unanswered import Unanswered
from studio.replay.rerun.wire_edits import Edited, WireEdits

_POLL_SECONDS = 0.02
_WRITTEN_OUT = "Wrote out the history that the agent leaves on the provider's server."
_UNPRICED = "Requests that are not model calls were passed on, and the cost does not include them."


@dataclass(frozen=True)
class Shared:
    """What the samples of one job have in common."""

    edits: Edits
    relay: Relay
    caller: Caller


class Calls:
    def __init__(self, shared: Shared, recording: Recording, arm: Arm, save_bill: Callable[[Bill], None]) -> None:
        self._shared, self._recording, self._arm, self._save_bill = shared, recording, arm, save_bill
        self._history = ServerHistory()
        self._journals: list[Journal[None]] = []  # one for each call, since several can be in flight
        self._reasoning_lost: str | None = None
        self._lock = threading.RLock()
        self._is_over = False
        self.deadline = 0.0  # on the monotonic clock, for the command that is running
        self.is_checking = False  # the calls are now the check's, which are paid for but not part of the run
        self.playback = Playback(recording)
        self.exchanges: list[Exchange] = []  # with the model, as it saw them
        self.replies: list[tuple[Api, ModelReply]] = []
        self.headers: Mapping[str, str] = {}  # the latest, so that their key can be masked in the output
        self.notes: dict[str, None] = {}
        self.was_edited = False
        self.unanswered = Unanswered()
        self.stop: Exception | None = None  # why the command must be ended

    def answer(self, asked: AgentRequest) -> Response:
        """Nothing is sent for a sample that has been stopped."""
        try:
            if self.stop is None and not self._is_over:
                return self._answer(asked)
        except Exception as error:  # raised again by the sample, unless it is one of its endings
            self.stop = self.stop or error
        return api_error(f"The studio has ended this sample. {self.stop or ''}".strip())

    def _answer(self, asked: AgentRequest) -> Response:
        relay, self.headers = self._shared.relay, asked.headers
        if (url := relay.upstream.address(asked.path, asked.query)) is None:
            return api_error(NOT_PASSED_ON, 403)
        body = as_dict(parsed(unpacked(asked.body))) if asked.method == "POST" else {}
        if (api := api_of_call(str(url), body, None)) is None:
            return self._pass_on(url, asked)
        if api not in REPLAY_APIS or not isinstance(body.get("model"), str):
            raise StudioError("A rerun takes calls that name a model, to Chat Completions, Responses or Messages.")
        if self.is_checking:
            return self._ask_model(url, asked, api, body, Edited(body))
        with self._lock:
            whole = self._history.written_out(api, body)
            sent = Request.sent(api, whole)
            try:
                recorded = self.playback.recorded(sent)
            except Diverged as reason:
                self.exchanges.append(Exchange(api, whole, error=f"Not sent. {reason}", started_at=time.time()))
                raise
            if recorded and (status := error_status(recorded.decision)):
                logged = as_dict(recorded.decision.response)
                return JSONResponse(logged, status) if logged else api_error(str(recorded.decision.error), status)
            if recorded:
                response = response_of(recorded, api)
                self._history.add(api, body, response, on_server=False)
                return written(api, response, body)
            edited = self._edited(sent, body, whole)
        return self._ask_model(url, asked, api, body, edited)

    def _pass_on(self, url: httpx2.URL, asked: AgentRequest) -> Response:
        """A request that is not a model call, such as for embeddings."""
        self.notes[_UNPRICED] = None
        try:
            response = as_it_came(self._shared.relay.send(url, asked, None, self.deadline))
        except ProviderError as error:
            response = api_error(str(error), 502)
        with self._lock:
            self.unanswered.passed_on(url.path, response.status_code, time.monotonic())
        return response

    def _edited(self, sent: Request, body: JsonObject, whole: JsonObject) -> Edited:
        edited = Edited(whole)
        if recorded := next(iter(self._recording.after), None):
            wire_edits = WireEdits(self._shared.edits, recorded, self.playback.fork or recorded)
            if sent is self.playback.fork and self._recording.before:
                self._reasoning_lost = wire_edits.reasoning_lost(whole)
            if self._arm == "control":
                wire_edits = replace(wire_edits, edits=Edits())
            edited = wire_edits.applied(sent, whole, self._reasoning_lost)
        self.notes |= dict.fromkeys(edited.changes)
        self.was_edited |= edited.request != whole
        if edited.request is whole and not self._history.is_only_here(body):
            return Edited(body)
        if whole is not body:
            self.notes[_WRITTEN_OUT] = None
        return edited

    def _ask_model(self, url: httpx2.URL, asked: AgentRequest, api: Api, body: JsonObject, edited: Edited) -> Response:
        """One attempt. The agent's own client tries again, as it always does."""
        relay, request = self._shared.relay, edited.request
        answers: list[httpx2.Response] = []
        exchange = Exchange(api, request, started_at=time.time(), headers=asked.headers)

        def post() -> JsonObject:
            answers.append(relay.send(url, asked, None if request is body else request, self.deadline))
            return relay.response_in(answers[0], api, asked, request)

        journal: Journal[None] = Journal((), Bill(), lambda: self._note_bill(journal))
        self._journals.append(journal)
        # The small model answers to any name, and must not be priced as the one that the agent asks for.
        priced = request | {"model": local_model.MODEL} if relay.upstream.is_local_model else request
        sent_at = time.monotonic()
        try:
            reply = self._shared.caller.once(api, priced, journal, post)
        except CapReached as halt:
            raise Halt(f"{halt}{_without_a_limit(api, priced)}") from None
        except ProviderError as error:
            with self._lock:
                self.unanswered.tried(sent := Request.sent(api, request), sent_at)
                self.unanswered.add(sent, error, time.monotonic())
            self._keep(replace(exchange, error=str(error)))
            return as_it_came(answers[0]) if answers else api_error(str(error), 502)
        self._keep(replace(exchange, response=reply.response, seconds=reply.seconds), reply)
        response = provider_for(api).answers.with_calls_changed(reply.response, edited.for_the_agent)
        with self._lock:
            if self.unanswered:
                self.unanswered.tried(Request.sent(api, request), sent_at)
            self.unanswered.model_answered(sent_at)
            self._history.add(api, body, response, on_server=request is body or "conversation" not in body)
        return as_it_came(answers[0]) if response == reply.response else written(api, response, body)

    def _keep(self, exchange: Exchange, reply: ModelReply | None = None) -> None:
        with self._lock:
            if not (self.is_checking or self._is_over):
                self.exchanges.append(exchange)
                self.replies += [(exchange.api, reply)] if reply else []

    def _bill(self) -> Bill:
        bills = [journal.bill for journal in self._journals]
        in_flight = [bill.in_flight for bill in bills if bill.in_flight]
        return replace(sum(bills, Bill()), in_flight=sum(in_flight, NOTHING) if in_flight else None)

    def _note_bill(self, journal: Journal[None]) -> None:
        with self._lock:
            if self._is_over:  # it waited for room under the cap, and the agent has gone meanwhile
                journal.bill = Bill()
                raise Halt("The sample has ended.")
            self._save_bill(self._bill())

    @property
    def is_waiting(self) -> bool:
        """For the model."""
        return self._bill().in_flight is not None

    def close(self) -> Bill:
        """A call in flight is paid for, so it is awaited. Past the deadline it counts for the most that it can cost."""
        with self._lock:
            self._is_over = True
        while self.is_waiting and time.monotonic() < self.deadline:
            time.sleep(_POLL_SECONDS)
        return self._bill().interrupted()


def _without_a_limit(api: Api, request: JsonObject) -> str:
    if own_limit(api, request):
        return ""
    return (
        f" Or set {limit_key(api, request)} in the agent: with no output limit, a call counts as the model's longest "
        f"reply, {longest_reply(api, request):,} tokens, though you pay only for what it writes."
    )
