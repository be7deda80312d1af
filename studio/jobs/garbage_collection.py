"""The pace of garbage collection."""

import atexit
import gc


def collect_rarely() -> None:
    """The studio makes millions of objects and few cycles, and the default pace spends a tenth of its time looking.

    Rarer still is slower again, since new objects then take fresh memory in place of what the cache still holds.
    """
    gc.set_threshold(30_000, 100, 10)
    atexit.register(gc.freeze)  # nor does a process that is ending need to look
