"""Stands between a page and its studio, to play the races that a busy machine causes."""

from contextlib import contextmanager

_SETTLE_MS = 300  # Streamlit sends a widget's value a moment after it changes


class SlowConnection:
    """Make it before the page is opened."""

    def __init__(self, page):
        self._page = page
        self._held = {}
        page.route_web_socket("**/_stcore/stream", self._connect)

    def _connect(self, browser):
        self._ends = {"browser": browser, "studio": browser.connect_to_server()}
        browser.on_message(lambda message: self._send("studio", message))
        self._ends["studio"].on_message(lambda message: self._send("browser", message))

    def _send(self, end, message):
        if end in self._held:
            self._held[end].append(message)
        else:
            self._ends[end].send(message)

    @contextmanager
    def _holding(self, end, delivered):
        self._held[end] = []
        yield
        self._page.wait_for_timeout(_SETTLE_MS)
        for message in self._held.pop(end)[delivered]:
            self._send(end, message)

    def answers_are_late(self):
        return self._holding("browser", slice(None))

    def only_the_last_arrives(self):
        """As when Streamlit abandons a run for a newer request."""
        return self._holding("studio", slice(-1, None))
