"""Gets the model's files from Hugging Face or from a folder, and converts them."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from storage.model import StudioError
from studio.providers import local_model

REPOSITORY = "ibm-granite/granite-4.0-350m"
FILES = ("config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors")
OFFER = (
    f"It is {REPOSITORY}, under the Apache 2.0 licence. The download from Hugging Face is 712 MB, and it takes "
    "about 380 MB once converted."
)
_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
_WEIGHTS = FILES[-1]
_WEIGHTS_SHA256 = "21bc1ccaf0eb6a8a503addd93cb7422df71129de0a641a5525e4a665813b6dfc"
_WEIGHTS_BYTES = 704_786_224

Report: TypeAlias = Callable[[str, float], None]  # is told the step, and the share of it that is done


def install(source: Path | None, report: Report) -> None:
    """From the folder `source`, or else from Hugging Face, which the user must have agreed to."""
    local_model.check_packages()
    from studio.providers.local_model.conversion import convert

    target = local_model.path()
    downloads, unfinished = target.with_suffix(".download"), target.with_suffix(".part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock"), timeout=0):
            try:
                folder = source.expanduser() if source else _download(downloads, report)
                report("Checking", 0)
                if problem := _problem_with(folder):
                    shutil.rmtree(downloads, ignore_errors=True)  # so that the next try starts afresh
                    raise StudioError(problem)
                convert(folder, unfinished, lambda share: report("Converting", share))
                unfinished.replace(target)  # only a whole file ever has this name
            finally:
                unfinished.unlink(missing_ok=True)
            shutil.rmtree(downloads, ignore_errors=True)
    except Timeout:
        raise StudioError("Another process is already getting the model. Wait for it to finish.") from None
    except OSError as error:
        raise StudioError(
            f"The model could not be set up in {target.parent} ({error}). It needs 1.5 GB free while it converts. "
            "STUDIO_MODELS names another folder."
        ) from None


def _download(folder: Path, report: Report) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    bars: list[Any] = []

    class Bar(tqdm):  # type: ignore[misc, unused-ignore]
        """Counts, and draws nothing. A file can have two, for the bytes received and for those written."""

        def __init__(self, *_: object, **options: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call, unused-ignore]
            self.n = options.get("initial", 0)
            bars.append(self)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report("Downloading", min(max(bar.n for bar in bars) / _WEIGHTS_BYTES, 1))

    report("Downloading", 0)
    try:
        for name in FILES:
            hf_hub_download(REPOSITORY, name, revision=_REVISION, local_dir=folder, token=False, tqdm_class=Bar)
    except Exception as error:  # the hub's client raises its own, httpx's and the system's
        raise StudioError(
            f"The download failed ({type(error).__name__}: {str(error)[:200]}). Try again. With no network, "
            f"copy {', '.join(FILES)} from {REPOSITORY} into a folder, and give that."
        ) from None
    return folder


def _problem_with(folder: Path) -> str | None:
    """Answers are shown under this model's name, so no other weights will do."""
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        return f"{folder} has no {', '.join(missing)}. Give a folder with those files of {REPOSITORY}."
    with (folder / _WEIGHTS).open("rb") as weights:
        if hashlib.file_digest(weights, "sha256").hexdigest() != _WEIGHTS_SHA256:
            return f"{folder / _WEIGHTS} is incomplete, or not that of {REPOSITORY}. Get it again."
    return None
