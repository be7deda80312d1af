"""A shared studio on loopback, and the links that it printed."""

import re
import sys
from contextlib import contextmanager

from tests.browser_fixtures import free_port, serving


@contextmanager
def shared(db_path, port=None):
    """Yields the server, with `.links` by name; the host's is under "Host"."""
    port = port or free_port()
    command = [sys.executable, "-m", "studio", "serve", "--share", "--host", "127.0.0.1", "--port", str(port)]
    with serving(db_path, command, port) as server:
        printed = db_path.with_suffix(".log").read_text()
        server.links = dict(re.findall(r"^ *(\w+)(?: \(.*\))?:\s+(http\S+)", printed, re.MULTILINE))
        yield server
