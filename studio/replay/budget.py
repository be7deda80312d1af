"""The spending cap. A call is admitted only if the most that it could cost still fits beside the calls in flight."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from studio import figures

MAX_COST = 5.0
MAX_TOKENS = 2_000_000
# The first call goes alone, and three rounds of this many then finish the 40 of an ordinary experiment.
CONCURRENCY = 13


@dataclass(frozen=True, slots=True)
class Spend:
    usd: float = 0.0
    tokens: int = 0  # only those of models with no price

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.usd + other.usd, self.tokens + other.tokens)

    def scaled(self, factor: float) -> "Spend":
        return Spend(self.usd * factor, round(self.tokens * factor))

    def at_least(self, other: "Spend") -> "Spend":
        return Spend(max(self.usd, other.usd), max(self.tokens, other.tokens))

    def within(self, cap: "Spend") -> bool:
        return self.usd <= cap.usd and self.tokens <= cap.tokens

    def __str__(self) -> str:
        priced = [figures.dollars(self.usd)] * bool(self.usd or not self.tokens)
        return " and ".join([*priced, *[f"{figures.tokens(self.tokens)} tokens"] * bool(self.tokens)])


class Halt(Exception):
    """Nothing more may be sent, and the text says why. What is finished stays, and the rest can be resumed."""


@dataclass(frozen=True, slots=True)
class Quote:
    """The most that a call should cost, if it is sent with this output limit."""

    most: Spend
    limit: int | None = None  # None for the request as it is


class Budget:
    def __init__(self, cap: Spend, spent: Spend, dearest: Spend, stopped: Callable[[], bool]) -> None:
        self.cap, self.spent, self._dearest, self._stopped = cap, spent, dearest, stopped
        self._changed = threading.Condition()
        self._held: list[Spend] = []
        self._bills = self._failures = 0

    @contextmanager
    def call(self, alone: Sequence[Quote], in_company: Quote) -> Iterator[tuple[Quote, Callable[[Spend], None]]]:
        """Waits for room, and yields the quote that was admitted and the function to tell what the call did cost.

        With no other call in flight, the first of `alone` that fits is taken.
        """
        with self._changed:
            while (quote := self._admitted(alone, in_company)) is None:
                self._changed.wait()
            self._held.append(held := quote.most.at_least(self._dearest))
        paid, answered = list[Spend](), False
        try:
            yield quote, paid.append
            answered = bool(paid)
        finally:
            with self._changed:
                self._held.remove(held)
                self._bills += answered
                self._failures += not answered
                for spend in paid:
                    self.spent += spend
                    self._dearest = spend.at_least(self._dearest)
                self._changed.notify_all()

    def _admitted(self, alone: Sequence[Quote], in_company: Quote) -> Quote | None:
        if self._stopped():
            raise Halt("It was cancelled.")
        # A provider may count far more than the estimate, so the first bill is awaited. That also warms its cache.
        if not self._bills and len(self._held) > self._failures:
            return None
        for quote in [in_company] if self._held else alone:
            needed = quote.most.at_least(self._dearest)
            if (total := sum(self._held, self.spent + needed)).within(self.cap):
                return quote
        if self._held:
            return None
        cap = Spend(usd=self.cap.usd) if total.usd > self.cap.usd else Spend(tokens=self.cap.tokens)
        raise Halt(f"It stopped at the cap of {cap}: {self.spent} spent, and the next call could cost {needed}.")
