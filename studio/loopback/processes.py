"""Runs the user's command to its end, or to a limit, and leaves no process behind."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

KEPT_OUTPUT_BYTES = 20_000
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Ended:
    how: Literal["exited", "timed out", "stopped"]
    status: int  # as a shell gives it: 127 for a command that is not found, 128 + N for signal N
    output: str  # the end of what it wrote to either stream
    seconds: float


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    seconds: float,
    stopped: Callable[[], bool] = lambda: False,
    folder: str | None = None,
) -> Ended:
    """With no shell and no input. It is ended after `seconds`, or once `stopped` says so."""
    started, output = time.monotonic(), bytearray()
    how: Literal["exited", "timed out", "stopped"] = "exited"
    supervisor = subprocess.Popen(
        [sys.executable, "-P", _SUPERVISOR, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        cwd=folder,
        start_new_session=True,  # Ctrl+C is for the studio, which then stops the command
    )

    def read() -> None:
        assert supervisor.stdout
        with supervisor.stdout as pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                output.extend(chunk)
                del output[: -KEPT_OUTPUT_BYTES - 1]

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while how == "exited" and reader.is_alive() and supervisor.poll() is None:
            how = "stopped" if stopped() else "timed out" if time.monotonic() - started > seconds else "exited"
            reader.join(_POLL_SECONDS if how == "exited" else 0)
    finally:
        assert supervisor.stdin
        supervisor.stdin.close()
        status = supervisor.wait()
    reader.join(1)
    # A line that was cut could hold half a key, which masking would not know.
    kept = b"[...]\n" + output.partition(b"\n")[2] if len(output) > KEPT_OUTPUT_BYTES else output
    return Ended(how, status, kept.decode(errors="replace"), time.monotonic() - started)
