"""The history that an agent leaves on the provider's server, which never saw the calls that were played back."""

from importers import wire
from importers.values import as_name, without
from importers.wire.openai_responses import conversation_id
from storage.model import Api, Json, JsonObject


class ServerHistory:
    def __init__(self) -> None:
        self._histories: dict[str, list[Json]] = {}  # by the id of a response or a conversation
        self._only_here: set[str] = set()

    def written_out(self, api: Api, request: JsonObject) -> JsonObject:
        if (held := self._histories.get(_continued(request))) is None:
            return request
        settings, added = wire.split_request(api, without(request, "previous_response_id", "conversation"))
        return wire.join_request(api, settings, [*held, *added])

    def is_only_here(self, request: JsonObject) -> bool:
        return _continued(request) in self._only_here

    def add(self, api: Api, request: JsonObject, response: JsonObject, *, on_server: bool) -> None:
        """Both as the agent knows them."""
        if reply := wire.WIRES[api].reply(response):
            history = [*wire.split_request(api, self.written_out(api, request))[1], *reply.messages]
            for name in filter(None, (reply.id, conversation_id(request))):
                self._histories[name] = history
                if not on_server:
                    self._only_here.add(name)


def _continued(request: JsonObject) -> str:
    return as_name(request.get("previous_response_id")) or conversation_id(request) or ""
