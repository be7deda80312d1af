"""The provider of each API."""

from typing import assert_never

from storage.model import Api, JsonObject, StudioError
from studio.providers import REPLAY_APIS, ReplayApi
from studio.providers.anthropic_messages.provider import AnthropicMessages
from studio.providers.base import Provider
from studio.providers.models import profile
from studio.providers.openai_chat.provider import OpenAIChat
from studio.providers.openai_responses.provider import OpenAIResponses
from studio.providers.recorded_settings import OUTPUT_LIMITS


def provider_for(api: Api) -> Provider:
    """The provider that replays what was recorded on `api`."""
    match api:
        case "openai-chat":
            return OpenAIChat()
        case "openai-responses":
            return OpenAIResponses()
        case "anthropic":
            return AnthropicMessages()
        case "gemini" | "bedrock":  # both also serve Chat Completions
            return OpenAIChat()
        case _:
            assert_never(api)


def check_api(api: str) -> None:
    if api not in REPLAY_APIS:
        raise StudioError(f"Cannot replay on {api!r}. Choose one of: {', '.join(REPLAY_APIS)}.")


def only_api_of(model: str) -> ReplayApi | None:
    """The API of the model's maker, if it has just one."""
    apis = [api for api in REPLAY_APIS if provider_for(api).vendor == profile(model).vendor]
    return apis[0] if len(apis) == 1 else None


def limit_key(api: Api, request: JsonObject) -> str:
    """The field that limits the reply: the one that the request uses, if it has a limit."""
    return next((key for key in OUTPUT_LIMITS if request.get(key)), provider_for(api).limit_key(request))
