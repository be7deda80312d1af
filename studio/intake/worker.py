"""A second process, which shares the analysis of a large import."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

from studio.jobs.background import take_short_turns
from studio.jobs.garbage_collection import collect_rarely

_WORTH_IT_FROM_BYTES = 8 * 2**20


@contextmanager
def helper_for(input_bytes: int, *, in_server: bool = False) -> Iterator[Executor | None]:
    if input_bytes < _WORTH_IT_FROM_BYTES or (os.cpu_count() or 1) < 2:
        yield None
        return
    take_short_turns()  # for the threads that feed the helper
    pool = _pool_for_a_server() if in_server else _pool_for_a_command()
    try:
        pool.submit(_warm_up)
        yield pool
    finally:
        pool.shutdown()


def _pool_for_a_command() -> Executor:
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),))


def _pool_for_a_server() -> Executor:
    """Slower to start, but it neither forks a process that has threads nor runs the launcher again."""
    from loky import ProcessPoolExecutor

    # Or a module in the user's folder could stand in for one of Python's own.
    pool: Executor = ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env={"PYTHONSAFEPATH": "1"})
    return pool


def _start(parent: int) -> None:
    import psutil

    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    collect_rarely()


def _warm_up() -> None:
    from studio.analysis import analyst  # noqa: F401
    from studio.analysis.costs import prices, tokens
    from studio.analysis.findings import catalogue

    catalogue.rules()
    tokens.encoding()
    prices.context_window("gpt-4o")  # any name loads the price list
