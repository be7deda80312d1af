"""Stores what the recorder saw, in a process of its own: neither its work nor its failure can hold up a call."""

import multiprocessing
import os
import queue
import signal
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path

from importers.conversations import Conversation, Conversations, Exchange
from importers.document import MALFORMED
from importers.sources.apis.http_calls import HttpCall
from importers.wire.detect import api_of_response
from importers.wire.streams.framing import MAX_BODY_BYTES
from storage.model import StudioError

FORMAT = "recorder"
_RETRY_SECONDS = 5


@dataclass
class Capture:
    """One request and what came back, as bytes. It is never written anywhere, since it holds the key."""

    url: str
    headers: dict[str, str] = field(repr=False)
    request: bytes
    started_at: float
    seconds: float | None = None
    status: int | None = None
    response: bytearray = field(default_factory=bytearray)
    broken: str | None = "The client closed the connection before the reply was complete."

    def add(self, chunk: bytes) -> None:
        if len(self.response) < MAX_BODY_BYTES:
            self.response += chunk

    def exchange(self) -> Exchange | None:
        call = HttpCall(
            self.url,
            self.request,
            bytes(self.response) or None,
            self.status,
            headers=self.headers,
            started_at=self.started_at,
            seconds=self.seconds,
        )
        exchange = call.exchange()
        if exchange is None or (not exchange.error and api_of_response(exchange.response)):
            return exchange  # a client may hang up as soon as it has the last event
        redirected = "The upstream answered with a redirect, which the recorder does not follow."
        error = redirected if 300 <= (self.status or 0) < 400 else self.broken
        return replace(exchange, error=error or exchange.error)


@dataclass
class Tally:
    calls: int = 0
    transcripts: int = 0
    unsaved: int = 0  # calls that are not in the database
    other_requests: int = 0


class Journal:
    """Joins captures into conversations, and saves those that have grown."""

    def __init__(self, db: Path | None, project: str, warn: Callable[[str], None]) -> None:
        from studio.library import Library

        self._db, self._project, self._warn = db, project, warn
        self._library: Library | None = None
        self._conversations = Conversations()
        self._session = uuid.uuid4().hex
        self._numbers: dict[Conversation, int] = {}
        self._unsaved: dict[Conversation, int] = {}
        self._warned: set[str] = set()
        self._tally = Tally()

    def add(self, capture: Capture) -> None:
        try:
            if (exchange := capture.exchange()) is None:
                self._tally.other_requests += 1
                return
            conversation = self._conversations.add(exchange)
        except MALFORMED as error:
            self._tally.unsaved += 1
            self._warn_once(f"A call was passed on but its body could not be read ({type(error).__name__}).")
        else:
            self._numbers.setdefault(conversation, len(self._numbers) + 1)
            self._unsaved[conversation] = self._unsaved.get(conversation, 0) + 1
        self._tally.calls += 1

    def save(self) -> None:
        """What cannot be saved now is tried again next time."""
        from studio.intake.ingest import store
        from studio.library import Library

        for conversation in list(self._unsaved):
            number = self._numbers[conversation]
            try:
                self._library = self._library or Library(self._db)
                transcript = conversation.finish(FORMAT, session=f"{self._session}-{number}", source_id=str(number))
                store(self._library, transcript, self._project, FORMAT)
                del self._unsaved[conversation]
            except Exception as error:  # whatever the database raises, recording goes on
                # A database error's own text can quote the transcript.
                cause = error if isinstance(error, StudioError) else f"{getattr(error, 'orig', type(error).__name__)}."
                self._warn_once(f"Calls are passed on but not yet saved: {cause}")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def close(self) -> Tally:
        self.save()
        if self._library:
            self._library.db.close()
        unsaved = self._tally.unsaved + sum(self._unsaved.values())
        return replace(self._tally, transcripts=len(self._numbers), unsaved=unsaved)


def _work(pipe: Connection, db: Path | None, project: str, warn: Callable[[str], None]) -> None:
    # Ctrl+C and a closed terminal reach the whole process group; this ends when the pipe does.
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & vars(signal).keys():
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    if hasattr(os, "nice"):  # where cores are few, calls go first
        os.nice(5)
    journal = Journal(db, project, warn)
    with suppress(EOFError, OSError):
        while (capture := pipe.recv()) is not None:
            journal.add(capture)
            # Calls that are already waiting are saved together.
            while not pipe.poll():
                journal.save()
                pipe.poll(_RETRY_SECONDS)
    tally = journal.close()
    with suppress(OSError):
        pipe.send(tally)


class Keeper:
    """Hands captures to the storing process without ever waiting for it."""

    def __init__(self, db: Path | None, project: str, warn: Callable[[str], None]) -> None:
        self._captures: queue.SimpleQueue[Capture | None] = queue.SimpleQueue()
        self._warn = warn
        self._pipe, theirs = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        self._process = spawn.Process(target=_work, args=(theirs, db, project, warn))
        self._process.start()
        theirs.close()
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def keep(self, capture: Capture) -> None:
        self._captures.put(capture)

    def _send(self) -> None:
        captures = iter(self._captures.get, None)
        try:
            for capture in captures:
                self._pipe.send(capture)
        except OSError:
            self._warn("The process that saves calls has ended. Calls are still passed on; restart to record them.")
            for _ in captures:
                pass

    def close(self) -> Tally | None:
        """Waits until everything is saved. None if the storing process was ended."""
        self._captures.put(None)
        self._sender.join()
        try:
            self._pipe.send(None)
            tally: Tally = self._pipe.recv()
        except (EOFError, OSError):
            return None
        finally:
            self._process.join()
            self._pipe.close()
        return tally
