"""Starts the model when it is first needed, in a process of its own, so that its crash is not the studio's."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from storage.model import StudioError
from studio.providers import local_model

_WORKER = Path(__file__).with_name("worker.py")
_SHOWN_LOG_CHARS = 400


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    url: str
    key: str = field(repr=False)


_server: Server | None = None
_starting = threading.Lock()


def running() -> Server:
    """It is started again if it has ended."""
    global _server
    with _starting:
        if _server is None or _server.process.poll() is not None:
            _server = _start()
        return _server


def _start() -> Server:
    local_model.check_ready()
    key = secrets.token_urlsafe()
    settings = {
        "path": str(local_model.path()),
        "model": local_model.MODEL,
        "context_tokens": local_model.CONTEXT_TOKENS,
        "reply_tokens": local_model.REPLY_TOKENS,
        "threads": _threads(),
        "key": key,
    }
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-P", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,  # Ctrl+C is for the studio, which first saves the call in flight
        )
        assert process.stdin and process.stdout
        print(json.dumps(settings), file=process.stdin, flush=True)
        if address := next((line.strip() for line in process.stdout if line.startswith("http://")), None):
            return Server(process, f"{address}/v1", key)
        status = process.wait()
        log.seek(0)
        said = " ".join(log.read().decode(errors="replace").split())[-_SHOWN_LOG_CHARS:]
    raise StudioError(
        f"The small local model did not start (exit status {status}): {said} "
        f"If its file is damaged, delete {local_model.path()} and get it again."
    )


def _threads() -> int:
    """More threads than cores slow llama.cpp down severely, and a model this small gains little from over eight."""
    if not (wanted := os.environ.get("STUDIO_MODEL_THREADS")):
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 8
        return min(psutil.cpu_count(logical=False) or 1, allowed, 8)
    if not wanted.isdecimal() or not int(wanted):
        raise StudioError("STUDIO_MODEL_THREADS must be a whole number above 0.")
    return int(wanted)
