"""Starts the user's agent just long enough to see its first request to a model, which goes nowhere."""

import os
import shlex
import threading
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes

from starlette.responses import Response

from importers import wire
from importers.credentials import MASK
from importers.values import parsed
from storage.model import Api, JsonObject, StudioError
from studio.analysis.run import Run
from studio.export.secrets.search import without_secrets
from studio.jobs import calls
from studio.loopback import processes
from studio.loopback.answering import AgentRequest, answering, api_error
from studio.loopback.upstream import Upstream
from studio.providers import REPLAY_APIS
from studio.providers.endpoints import DUMMY_KEY
from studio.providers.registry import provider_for
from studio.replay.rerun.agent import variables_for
from studio.text import figures

SECONDS = 120.0
_SHOWN_OUTPUT_CHARS = 2000


def first_request(command: Sequence[str], line: JsonObject, seconds: float = SECONDS) -> Run:
    """What it sends for a suite line's task, as a run with one unanswered call. It gets no reply, so runs no tool."""
    messages = (wire.decode(line["api"], raw) for raw in line["messages"])
    task = variables_for(line.get("source_id", ""), line.get("task", ""), messages)
    seen: list[tuple[Api, bytes]] = []
    over = threading.Event()

    def answer(request: AgentRequest) -> Response:
        if not (api := _api_of(request)):
            return api_error("studio test only reads the first request to a model, and passes nothing on.", 404)
        seen.append((api, request.body))
        over.wait()  # an error would set off the agent's own handling of it, such as a fallback
        return api_error("studio test has read this request, and did not pass it on.")

    with answering(answer) as address:
        here = Upstream.at(address)
        # An SDK will not start without a key, and an agent that ignores the address must not spend a real one.
        keys = {vendor.key_variable: DUMMY_KEY for vendor in here.vendors}
        given = {**here.environment(address, os.environ), **keys, **task}
        environment = {name: value for name, value in given.items() if value is not None}
        try:
            ended = processes.run(here.command(address, command), environment, seconds, lambda: bool(seen))
        finally:
            over.set()
    if not seen:
        raise StudioError(_no_request(command, ended, seconds))
    api, content = seen[0]
    body = parsed(content.decode(errors="replace"))
    if not isinstance(body, dict):
        raise StudioError(f"The first request of {shlex.join(command)} is not plain JSON. Give its tools with --tools.")
    return calls.unsent(body, api)


def _api_of(request: AgentRequest) -> Api | None:
    path = unquote_to_bytes(request.path).decode(errors="replace").rstrip("/")
    apis = (api for api in REPLAY_APIS if path.endswith(provider_for(api).path.removeprefix("/v1")))
    return next(apis, None) if request.method == "POST" else None


def _no_request(command: Sequence[str], ended: processes.Ended, seconds: float) -> str:
    how = f"was stopped after {figures.seconds(seconds)}" if ended.how == "timed out" else f"exited with {ended.status}"
    output = without_secrets(ended.output, MASK)[0].strip()[-_SHOWN_OUTPUT_CHARS:]
    return (
        f"{shlex.join(command)} {how}, and had not called a model. Nothing was tested. It must start with no input, "
        "and take the model's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        + (f" Its output ended:\n{output}" if output else "")
    )
