"""A stand-in for a user's agent that starts quickly, as it loads no SDK."""

import json
import sys

_AGENT = """
import json, os, socket, sys

folder, path = sys.argv[1:]
with open(f"{folder}/started", "a") as log:
    names = ("STUDIO_SOURCE_ID", "STUDIO_TASK", "STUDIO_PROMPT", "OPENAI_API_KEY")
    print(json.dumps([os.getpid(), *map(os.environ.get, names)]), file=log)
bodies = json.load(open(f"{folder}/bodies.json"))
body = json.dumps(bodies.get(os.environ["STUDIO_PROMPT"], bodies[""])).encode()
host = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://")
for request, content in (("GET /v1/models", b""), (f"POST {path}", body)):
    head = f"{request} HTTP/1.1\\r\\nhost: {host}\\r\\ncontent-length: {len(content)}\\r\\n\\r\\n"
    with socket.create_connection(host.split(":")) as link:
        link.sendall(head.encode() + content)
        link.recv(1000)
open(f"{folder}/went_on", "w")
"""


def sending_agent(folder, body, by_prompt=None, path="/v1/chat/completions"):
    """The command of an agent that lists the models, and then sends `body`, or the one for its prompt."""
    (folder / "agent.py").write_text(_AGENT)
    (folder / "bodies.json").write_text(json.dumps({"": body, **(by_prompt or {})}))
    return [sys.executable, "-S", str(folder / "agent.py"), str(folder), path]


def starts(folder):
    """For each start: its process id, source id, task, prompt and key."""
    return [json.loads(line) for line in (folder / "started").read_text().splitlines()]
