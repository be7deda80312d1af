"""The settings that OpenAI's two APIs treat alike."""

from storage.model import Json
from studio.providers.draft import Draft

# These copy OpenAI's API, but answer 400 or 422 to `store`, even when it is false.
_NO_STORE_FIELD = ("api.mistral.ai", "generativelanguage.googleapis.com", "api.cerebras.ai")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logprobs", "top_logprobs")


def do_not_store(draft: Draft, host: str) -> None:
    if host in _NO_STORE_FIELD:
        draft.drop("store", "this provider refuses the field.")
    else:
        draft.force("store", False, "Set 'store' to false, so that the provider does not keep the replay.")


def fit_reasoning(draft: Draft, *keys: str) -> None:
    if not all_may_reason(draft):
        for key in keys:
            draft.drop(key, "this model does not reason.")


def all_may_reason(draft: Draft) -> bool:
    return not any(model.reasoning == "never" for model in draft.models)


def fit_sampling(draft: Draft, effort: Json) -> None:
    """Even a default such as `top_p: 1` can be refused, and a tracer may have logged it for a call without it."""
    if any(model.reasons(effort) for model in draft.models):
        for key in _SAMPLING:
            draft.drop(key, "a model that reasons refuses it.")
