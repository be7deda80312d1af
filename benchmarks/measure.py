"""Timing of functions and of whole `studio` processes."""

import contextlib
import statistics
import subprocess
import sys
import time

import psutil


def report(name, value, unit="s"):
    print(f"{name:<64}{value:>10,.{3 if value < 10 else 0}f} {unit}", flush=True)


def median_seconds(action, repeat=5):
    seconds = []
    for _ in range(repeat):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def command(*arguments):
    return [sys.executable, "-m", "studio", *map(str, arguments)]


def run(*arguments):
    done = subprocess.run(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"studio {arguments[0]} failed: {done.stderr}")


def resident_mb(pid):
    """Of the process and its children."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6
    return 0


def run_watched(*arguments):
    """Wall seconds and peak memory in MB."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_mb(process.pid))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
    if process.returncode:
        raise SystemExit(f"studio {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, peak
