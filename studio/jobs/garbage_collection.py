"""The pace of garbage collection."""

import atexit
import gc


def collect_rarely() -> None:
    """The studio makes millions of objects and few cycles, and the default pace spends a tenth of its time looking."""
    gc.set_threshold(400_000, 10, 10)
    atexit.register(gc.freeze)  # nor does a process that is ending need to look
