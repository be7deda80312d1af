"""A small model that runs on this machine, for trying the studio with no key. Its packages are an extra.

`install` fetches it and has `conversion` pack it for llama.cpp. `server` starts `worker`, the process that runs it.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from storage.model import StudioError

ADDRESS = "local"  # stands for it wherever a base URL is asked for, since its port changes with each start
MODEL = "granite-4.0-350m-q8"
CONTEXT_TOKENS, REPLY_TOKENS = 16_384, 1024
CAVEAT = "The small local model is only for trying the studio. It tells nothing about your own model."
_PACKAGES = ("xllamacpp", "huggingface_hub", "gguf")


def path() -> Path:
    folder = os.environ.get("STUDIO_MODELS") or user_cache_path("replay-studio", False)
    return Path(folder).expanduser() / f"{MODEL}.gguf"


def check_packages() -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise StudioError(
            "The small local model needs the 'local-model' extra. In a clone, start with `uv run --extra local-model`. "
            "Otherwise install agent-replay-studio[local-model]."
        )


def check_ready() -> None:
    check_packages()
    if not path().exists():
        raise StudioError("The small local model is not on this machine yet. Get it with: studio local-model")
