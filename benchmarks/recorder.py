"""What `studio record` adds to the time to first byte, for an agent whose history grows with every call.

python -m benchmarks.recorder
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.logs import calls, result, user
from tests.provider_traffic import sse, upstream

CALLS = 200
PAUSE_SECONDS = 0.05


def _answer(handler) -> None:
    chunk = {"choices": [{"delta": calls("look", handler.headers["x-call-id"]), "finish_reason": "tool_calls"}]}
    handler.whole(sse([chunk]).encode(), content_type="text/event-stream")


def _first_byte(connection: http.client.HTTPConnection, body: bytes, call_id: str) -> float:
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"x-call-id": call_id})
    response = connection.getresponse()
    response.read(1)
    elapsed = time.perf_counter() - start
    response.read()
    return elapsed * 1000


def main() -> None:
    with upstream(_answer) as server, tempfile.TemporaryDirectory() as folder:
        options = ["--upstream", server.url, "--port", "0", "--db", str(Path(folder, "studio.db"))]
        command = [sys.executable, "-m", "studio", "record", *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
            try:
                address = recorder.stderr.readline().split(" on ")[1].split(". ")[0]
                through, direct = (http.client.HTTPConnection(u.removeprefix("http://")) for u in (address, server.url))
                history, added = [user("Go")], []
                cpu_seconds = -sum(psutil.Process(recorder.pid).cpu_times()[:2])
                for call_id in map(str, range(CALLS)):
                    body = json.dumps({"model": "gpt-4o", "stream": True, "messages": history}).encode()
                    added.append(_first_byte(through, body, call_id) - _first_byte(direct, body, call_id))
                    history += [calls("look", call_id), result(f"row {call_id} " * 150, call_id)]
                    time.sleep(PAUSE_SECONDS)
                cpu_seconds += sum(psutil.Process(recorder.pid).cpu_times()[:2])
            finally:
                recorder.terminate()
            print(recorder.stderr.read().splitlines()[-1])
    print(f"Requests grow to {len(body) // 1000} kB. Added to the first byte, in ms:")
    print(f"median {median(added):.1f}, p95 {quantiles(added, n=20)[-1]:.1f}, first call {added[0]:.1f}")
    print(f"CPU time of the forwarding process: {cpu_seconds / CALLS * 1000:.1f} ms a call")


if __name__ == "__main__":
    main()
