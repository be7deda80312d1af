"""A script that runs a command, and then ends every process that the command started.

It stops the command when its own standard input closes, which also happens if the studio is killed.
It imports nothing of the studio, so that it starts at once.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36  # from prctl(2): orphans become our children, so that a daemon can still be found
_GRACE_SECONDS = 2


def _end_descendants(group: int) -> None:
    import psutil

    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        if not (left := psutil.Process().children(recursive=True)):
            break
        for process in left:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(left, _GRACE_SECONDS)
    if sys.platform not in ("linux", "win32"):  # there an orphan is known only by its process group
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def supervise(command: list[str]) -> int:
    """The command's exit status, as a shell gives it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}.", flush=True)
        return 127 if isinstance(error, FileNotFoundError) else 126

    def wait_for_command() -> None:
        process.wait()
        over.set()

    def wait_for_studio() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    for wait in (wait_for_command, wait_for_studio):
        threading.Thread(target=wait, daemon=True).start()
    import psutil  # noqa: F401  (loaded while the command runs, and not after it)

    over.wait()
    status = -signal.SIGTERM if process.returncode is None else process.returncode
    _end_descendants(process.pid)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(supervise(sys.argv[1:]))
