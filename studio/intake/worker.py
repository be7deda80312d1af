"""A second process for a large import. Only the command line uses it: a server cannot safely fork or spawn itself."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from studio.jobs.garbage_collection import collect_rarely

_WORTH_IT_FROM_BYTES = 8 * 2**20


@contextmanager
def helper_for(input_bytes: int) -> Iterator[Executor | None]:
    if input_bytes < _WORTH_IT_FROM_BYTES or (os.cpu_count() or 1) < 2:
        yield None
        return
    sys.setswitchinterval(0.0005)  # the threads that feed the helper wait this long for every read
    pool = ProcessPoolExecutor(1, initializer=_start)
    try:
        pool.submit(_warm_up)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    collect_rarely()


def _warm_up() -> None:
    from studio.analysis import analyst  # noqa: F401
    from studio.analysis.costs import prices, tokens

    tokens.encoding()
    prices.context_window("gpt-4o")  # any name loads the price list
