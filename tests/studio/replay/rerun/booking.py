"""Records the synthetic agent, with a model that writes dates wrongly unless it is told how."""

import json
import os
import sys
from pathlib import Path

from storage import listing
from studio.loopback import processes
from studio.loopback.recorder import recording
from studio.loopback.recorder_store import CallStore
from studio.loopback.upstream import Upstream
from tests.strict_server import StrictServer, call, say

ISO = {"tools": {"book": {"name": "book_visit", "description": "Books a date, given as YYYY-MM-DD."}}}


def agent(api="openai-chat", *quirks):
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("agent.py")), api, *quirks]


class Model:
    """Looks the customer up, books, and says so."""

    is_careful = False

    def __call__(self, request):
        sent = json.dumps(request.body)
        step = sent.count("Done as request") + sent.count("There is no tool")
        date = "2027-05-03" if self.is_careful or "YYYY" in sent else "3 May"
        booking = "book_visit" if "book_visit" in request.tools else "book"
        return [call("look_up", value="Ada"), call(booking, value=date), say("Booked.")][step]


class HoldingServer(StrictServer):
    """Keeps the history of a response, as OpenAI does."""

    def __init__(self, script):
        super().__init__(script)
        self.histories = {}

    def answer(self, path, headers, content):
        body = json.loads(content)
        if isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        if body.get("previous_response_id") in self.histories:
            body["input"] = self.histories[body.pop("previous_response_id")] + body["input"]
        answer = super().answer(path, headers, json.dumps(body))
        if "input" in body and answer.status == 200:
            self.histories[answer.body["id"]] = body["input"] + answer.body["output"]
        return answer


def record(library, server, command, **variables):
    """Returns the id of the transcript."""
    upstream, captures = Upstream.at(server.url()), []
    before = listing.ids(library.db, listing.Filter())
    with recording(upstream, 0, captures.append) as address:
        processes.run(command, upstream.environment(address, os.environ | variables), 60)
    server.histories.clear()
    store = CallStore(library.db.path, "default", print)
    for capture in captures:
        store.add(capture)
    store.close()
    return min(set(listing.ids(library.db, listing.Filter())) - set(before), key=lambda id: library.open(id).row.pk)
