"""A second process, which shares the work of a large import, attachment or export."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from studio.jobs.background import take_short_turns
from studio.jobs.garbage_collection import collect_rarely

if TYPE_CHECKING:
    from studio.library import Library

_WORTH_IT_FROM_BYTES = 8 * 2**20
_WORTH_IT_FROM_BATCHES = 10


def helper_for(input_bytes: int, *, in_server: bool = False) -> AbstractContextManager[Executor | None]:
    return _helper(input_bytes >= _WORTH_IT_FROM_BYTES, in_server, _warm_up)


def helper_for_stored(
    library: "Library", transcript_ids: Sequence[str], *, in_server: bool = False
) -> AbstractContextManager[Executor | None]:
    """This one opens the database for itself."""
    is_worth_it = len(library.batches(transcript_ids)) >= _WORTH_IT_FROM_BATCHES
    if is_worth_it and not in_server:
        library.db.close()  # SQLite's locks fail in a process that was forked with a connection open
    return _helper(is_worth_it, in_server, os.getpid)


@contextmanager
def _helper(is_worth_it: bool, in_server: bool, first_task: Callable[[], object]) -> Iterator[Executor | None]:
    if not is_worth_it or (os.cpu_count() or 1) < 2:
        yield None
        return
    take_short_turns()  # for the threads that feed the helper
    pool = _pool_for_a_server() if in_server else _pool_for_a_command()
    try:
        pool.submit(first_task)  # which starts the process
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
