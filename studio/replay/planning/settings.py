"""A request's settings: carried to another API, and kept free of side effects."""

from importers import wire
from importers.values import as_count
from importers.wire import client_options
from storage.model import Api, Json, JsonObject, StudioError, Unknown
from studio.providers.base import Provider
from studio.providers.changes import Changes
from studio.providers.draft import Draft
from studio.providers.recorded_settings import OUTPUT_LIMITS, RecordedSettings, read_choice

# Whichever API they come from: gateways pass one provider's fields on to another.
_ACTS_ON_THE_WORLD = ("mcp_servers", "container", "web_search_options", "plugins", "search_parameters")
_ON_THE_SERVER = ("previous_response_id", "conversation", "thread", "resumption")


def translated(request: JsonObject, provider: Provider, changes: Changes) -> JsonObject:
    """The settings of a request to another API, in the provider's terms."""
    recorded = RecordedSettings(request, changes)
    body = provider.translate_settings(recorded)
    recorded.list_the_rest()
    return {key: value for key, value in body.items() if value is not None}


def without_client_options(logged: JsonObject, api: Api, changes: Changes) -> JsonObject:
    body, options = client_options.separated(wire.WIRES[api], logged)
    if body.keys() - logged.keys() or any(body[key] is not logged[key] for key in body):
        changes.add("Sent the fields of 'extra_body' in the body, as the SDK does.")
    if others := [key for key in options if key != "extra_body"]:
        changes.add(
            f"Left out of the body what the log has beside it, for the client or a header: {', '.join(others)}."
        )
    return dict(body)


def follow_tools(draft: Draft) -> None:
    """Keeps the tool choice pointing at tools that are offered."""
    offered, renamed = {spec.name for spec in draft.offered}, draft.renamed

    def followed(raw: Json) -> Json:
        if isinstance(raw, list):
            return [item for item in map(followed, raw) if (choice := read_choice(item)) and choice.tool in offered]
        if not isinstance(raw, dict):
            return raw
        return {k: renamed.get(v, v) if k == "name" and isinstance(v, str) else followed(v) for k, v in raw.items()}

    for key in ("tool_choice", "function_call"):
        if choice := read_choice(after := followed(draft.body.get(key))):
            draft.body[key] = after
            if (choice.tool and choice.tool not in offered) or not offered:
                draft.drop(key, "the tools that it is about are not offered.", both_arms=False)
    if not offered:
        draft.drop("parallel_tool_calls", "no tools are offered.", both_arms=False)


def remove_side_effects(draft: Draft, provider: Provider, host: str, provider_tools: bool) -> None:
    for key in _ON_THE_SERVER:
        draft.drop(key, "the history is written out instead, and nothing is added to a live conversation.")
    for key in () if provider_tools else _ACTS_ON_THE_WORLD:
        draft.drop(key, "a replay must not act on the world.")
    for turn, place, item in draft.each(Unknown):
        if item.kind == "item_reference":
            raise StudioError(f"Message {turn.index} points at an item on OpenAI's server that is not in the log.")
        if not provider_tools and item.kind.startswith("mcp_approval"):
            turn.parts[place] = None
            draft.changes.add("Left out what would let the provider call a remote tool.", turn.index)
    for key in ("stream_options", "background_options", "background"):
        if draft.body.get(key) is not False:
            draft.drop(key, "the reply is awaited in one piece.")
    provider.remove_side_effects(draft, host)


def fit_output_limit(draft: Draft) -> None:
    """A limit that was meant for another model can be more than this one writes, which is refused."""
    most = min((model.max_output for model in draft.models if model.max_output), default=None)
    if most is None or draft.same_model:
        return
    for key in OUTPUT_LIMITS:
        if (as_count(draft.body.get(key)) or 0) > most:
            draft.force(key, most, f"Lowered '{key}' to {most:,}, the most that this model writes.")


def fit_streaming(draft: Draft, provider: Provider) -> None:
    if provider.needs_stream(draft):
        draft.force("stream", True, "Asked for the reply as a stream, as this API does for one that may be so long.")
    elif draft.body.get("stream"):
        draft.force("stream", False, "Asked for the reply in one piece, not as a stream.")
