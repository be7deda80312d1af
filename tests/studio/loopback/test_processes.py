import os
import subprocess
import sys
import time

import httpx2
import psutil
import pytest
from starlette.responses import PlainTextResponse

from studio.loopback import processes
from studio.loopback.answering import answering

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a daemon can leave its parent's sight")

# A child, and a daemon in a session of its own whose parent has gone.
STARTS_OTHERS = 'sleep 600 & echo $! > "$0"; (setsid sleep 600 & echo $! >> "$0"); echo $$ >> "$0"; '


def alive(pids):
    return [pid for pid in map(int, pids.read_text().split()) if psutil.pid_exists(pid)]


def started(pids):
    return pids.exists() and len(pids.read_text().split()) == 3


@pytest.mark.parametrize(
    ("script", "how", "status"),
    [("exit 3", "exited", 3), ("kill -SEGV $$", "exited", 139), ("exec sleep 600", "stopped", 143)],
)
def test_nothing_that_a_command_started_outlives_it(tmp_path, script, how, status):
    pids = tmp_path / "pids"
    command = ["sh", "-c", STARTS_OTHERS + script, str(pids)]
    ended = processes.run(command, os.environ, 60, lambda: how == "stopped" and started(pids))
    assert (ended.how, ended.status) == (how, status)
    assert started(pids) and alive(pids) == []


def test_a_command_ends_when_the_studio_is_killed(tmp_path):
    pids = tmp_path / "pids"
    code = "import os, sys; from studio.loopback.processes import run; run(sys.argv[1:], os.environ, 600)"
    with subprocess.Popen([sys.executable, "-c", code, "sh", "-c", STARTS_OTHERS + "sleep 600", pids]) as studio:
        while not started(pids):
            time.sleep(0.02)
        studio.kill()
    deadline = time.monotonic() + 30
    while alive(pids) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert alive(pids) == []


def test_a_hang_a_missing_program_and_long_output_are_told():
    assert processes.run(["sleep", "600"], os.environ, 0.1).how == "timed out"
    missing = processes.run(["no-such-agent"], os.environ, 60)
    assert missing.status == 127 and "Cannot run no-such-agent" in missing.output
    long = processes.run(["sh", "-c", "cat; seq 100000; echo last >&2"], os.environ, 60).output
    assert long.startswith("[...]\n") and long.endswith("100000\nlast\n") and len(long) < 21_000


def test_a_function_answers_programs_and_no_page():
    with answering(lambda request: PlainTextResponse(request.path + request.body)) as address:
        assert httpx2.post(f"{address}/v1/messages", content=b"!", trust_env=False).text == "/v1/messages!"
        assert httpx2.get(address, headers={"sec-fetch-site": "cross-site"}, trust_env=False).status_code == 403
