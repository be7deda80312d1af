"""The settings that OpenAI's two APIs treat alike."""

from storage.model import Json
from studio.providers.draft import Draft

# These copy OpenAI's API, but answer 400 or 422 to `store`, even when it is false.
_NO_STORE_FIELD = ("api.mistral.ai", "generativelanguage.googleapis.com", "api.cerebras.ai")
# The value at which a model that reasons has been seen to take each.
_SAMPLING_DEFAULTS = {
    "temperature": 1,
    "top_p": None,  # even 1 can fail, and some tracers log that for a call which did not set it
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logprobs": False,
    "top_logprobs": None,
}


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
    if any(model.reasons(effort) for model in draft.models):
        for key, default in _SAMPLING_DEFAULTS.items():
            if not (draft.proven and draft.body.get(key) in (default, None)):
                draft.drop(key, "a model that reasons refuses it.")
