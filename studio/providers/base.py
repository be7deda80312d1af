"""What a replay needs to know of an API, beyond how to read it (`importers/wire/`)."""

from abc import abstractmethod
from collections.abc import Sequence
from re import Pattern
from typing import Any, Protocol

from storage.model import Api, Json, JsonObject, Message, ToolResult, ToolSpec
from studio.providers.answers import Answers
from studio.providers.draft import Draft
from studio.providers.recorded_settings import RecordedSettings
from studio.providers.vendors import Vendor


class Provider(Protocol):
    """Nothing here has a default, so that no API gets another's rule by oversight."""

    api: Api
    vendor: Vendor
    path: str  # added to the vendor's address, or to that of a server which copies the API
    fields_vary_by_server: bool  # the servers that copy it each take fields of their own
    max_request_bytes: int | None
    answers: Answers

    @abstractmethod
    def client(self, **options: Any) -> Any:
        """The SDK's client. The SDK is imported only here, since that takes a second."""

    @abstractmethod
    def fit_headers(self, draft: Draft, requests: Sequence[JsonObject]) -> None:
        """To what the finished requests need. Both arms are sent with the same."""

    # Settings

    @abstractmethod
    def limit_key(self, request: JsonObject) -> str:
        """The field that limits the reply, for a request that has no limit yet."""

    @abstractmethod
    def translate_settings(self, recorded: RecordedSettings) -> JsonObject:
        """Takes from another API's settings those that this one has too. None stands for one that is not set."""

    @abstractmethod
    def remove_side_effects(self, draft: Draft, host: str) -> None:
        """Keeps the provider from storing the call, or from doing more than answer it once."""

    @abstractmethod
    def fit_settings(self, draft: Draft) -> None:
        """To what the draft's models accept."""

    @abstractmethod
    def needs_stream(self, draft: Draft) -> bool:
        """Whether the API refuses to give this reply in one piece."""

    # Tools

    @abstractmethod
    def takes_definition(self, draft: Draft, spec: ToolSpec) -> bool:
        """Whether the recorded JSON of a tool that the user defined can be sent as it is."""

    @abstractmethod
    def write_tools(self, draft: Draft) -> None:
        """Into the body, and into the messages that declare tools."""

    # History

    call_id: Pattern[str]
    repeats_call_ids: bool  # a later reply may use an id again
    reply_spans_messages: bool  # neighbouring assistant messages are one reply
    results_follow_calls: bool  # straight after the reply, where otherwise any later place will do
    has_error_flag: bool  # on a result
    takes_blank_text: bool  # and empty messages
    takes_any_arguments: bool  # and not just a JSON object
    takes_signatures: bool  # Gemini's, on calls

    @abstractmethod
    def takes_files_in(self, result: ToolResult) -> bool: ...

    @abstractmethod
    def native(self, draft: Draft, raw: Json) -> Json:
        """A message of this API as it can be sent, or None if it has to be written afresh."""

    @abstractmethod
    def arrange(self, draft: Draft) -> None:
        """Puts turns and their parts into the roles and the order that the API takes."""

    @abstractmethod
    def needs_user_turn(self, draft: Draft) -> bool:
        """Whether the history cannot end as it does."""

    @abstractmethod
    def write(self, draft: Draft) -> list[Json]:
        """The history."""

    # Reasoning

    @abstractmethod
    def holds_reasoning(self, message: Message) -> bool: ...

    @abstractmethod
    def why_reasoning_is_invalid(self, draft: Draft, requests: Sequence[JsonObject], logged: JsonObject) -> str | None:
        """Why the model that wrote the recorded reasoning would not take it back in these requests."""

    @abstractmethod
    def drop_reasoning(self, draft: Draft, reason: str | None) -> None:
        """Drops all of it given a reason, and otherwise only what the API would refuse."""
