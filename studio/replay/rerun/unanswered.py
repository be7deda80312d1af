"""The requests of a sample that got no answer, and that the agent has not recovered from."""

from typing import NamedTuple

from studio.providers.errors import ProviderError
from studio.replay.rerun.requests import Request

_OUTAGES = (401, 402, 403, 408, 429, *range(500, 600))  # the account or the service is at fault, not the request


class _Failure(NamedTuple):
    request: Request
    error: ProviderError
    at: float


class Unanswered:
    """Calls can run side by side, so an answer to one says nothing of the others."""

    def __init__(self) -> None:
        self._failures: list[_Failure] = []
        self._others: dict[str, tuple[int, float]] = {}  # not model calls: the status and time, by path
        self._last_answered = 0.0  # when the latest model call that got an answer was sent

    def __bool__(self) -> bool:
        return bool(self._failures)

    def add(self, request: Request, error: ProviderError, at: float) -> None:
        self._failures.append(_Failure(request, error, at))

    def tried(self, request: Request, sent_at: float) -> None:
        """A call that has ended takes the place of earlier ones that it repeats, and of any that was refused."""

        def is_replaced(failure: _Failure) -> bool:
            # Workers often share a prompt, and differ in a word of their task.
            is_same_talk = request.opening == failure.request.opening and request.goes_on_from(failure.request)
            return failure.at <= sent_at and (is_same_talk or failure.error.bad_request)

        self._failures = [each for each in self._failures if not is_replaced(each)]

    def passed_on(self, path: str, status: int, at: float) -> None:
        """A request that is not a model call has ended. It takes the place of earlier ones to its path."""
        self._others[path] = status, at

    def model_answered(self, sent_at: float) -> None:
        self._last_answered = max(self._last_answered, sent_at)

    def other_outages(self, *, at_the_end: bool = False) -> list[str]:
        """Of requests that are not model calls. `at_the_end` leaves out those that the agent went on from."""
        return [
            f"{path} (HTTP {status})"
            for path, (status, at) in self._others.items()
            if status in _OUTAGES and (at > self._last_answered or not at_the_end)
        ]

    @property
    def outage(self) -> ProviderError | None:
        """A failure that says nothing about the agent."""
        return next((each.error for each in reversed(self._failures) if not each.error.bad_request), None)

    @property
    def bad_request(self) -> ProviderError | None:
        """One that the agent would meet in real use too, such as a full context."""
        return next((each.error for each in reversed(self._failures) if each.error.bad_request), None)
