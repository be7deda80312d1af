"""The system's Firefox, over WebDriver BiDi. Playwright needs commands that Firefox ESR does not have yet."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest
from websockets.sync.client import connect

# With no name looked up, it reaches only loopback.
_OFFLINE = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n'
_WAIT_SECONDS = 60


class Tab:
    def __init__(self, socket):
        self.socket, self.numbers = socket, count(1)
        self._send("session.new", capabilities={})
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        answer = json.loads(self.socket.recv(_WAIT_SECONDS))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, script):
        """None if it throws."""
        options = {"target": {"context": self.context}, "awaitPromise": False, "userActivation": True}
        answer = self._send("script.evaluate", expression=f"JSON.stringify({script})", **options)
        return json.loads(answer.get("result", {}).get("value", "null"))

    def press(self, key):
        actions = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self._send(
            "input.performActions", context=self.context, actions=[{"type": "key", "id": "keys", "actions": actions}]
        )

    def expect(self, script, wanted):
        deadline = time.monotonic() + _WAIT_SECONDS
        while (found := self.evaluate(script)) != wanted and time.monotonic() < deadline:
            time.sleep(0.1)
        assert found == wanted


@contextmanager
def firefox(profile):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox on PATH")
    (profile / "user.js").write_text(_OFFLINE)
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0", "about:blank"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "WebDriver BiDi listening" in line)
            with connect(f"{address}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
