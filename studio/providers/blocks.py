"""What the writers of the three APIs have in common."""

from collections.abc import Callable, Iterable, Iterator

from importers.values import as_dict
from storage.model import Json, JsonObject, Media, Part, Text, ToolResult

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"


def is_image(media: Media) -> bool:
    return media.mime in IMAGE_TYPES if media.data else media.mime.startswith("image") and _on_the_web(media)


def is_portable(media: Media) -> bool:
    """Whether all three APIs read it."""
    return is_image(media) or (media.mime == PDF and bool(media.data))


def _on_the_web(media: Media) -> bool:
    return (media.url or "").startswith(("http://", "https://"))


def address(media: Media) -> str:
    return f"data:{media.mime};base64,{media.data}" if media.data else media.url or ""


def content_of(parts: Iterable[Part], block: Callable[[Text | Media], JsonObject]) -> Json:
    """A lone text as a string, and anything else as blocks."""
    shown = [part for part in parts if isinstance(part, Media) or (isinstance(part, Text) and part.text)]
    if len(shown) == 1 and isinstance(shown[0], Text):
        return shown[0].text
    return [block(part) for part in shown] or ""


def patched_content(
    content: Json, pairs: Iterator[tuple[Part, Part | None]], patch: Callable[[Json, Part, Part], Json]
) -> Json:
    """Recorded content with its changed parts written in. Takes from `pairs` only the parts of the content."""
    if not isinstance(content, list):
        if content is None or content == "":
            return content
        old, new = next(pairs)
        return content if new == old else new.text if isinstance(new, Text) else ""
    blocks = [(block, *next(pairs)) for block in content]
    return [block if new == old else patch(block, old, new) for block, old, new in blocks if new is not None]


def with_text(block: Json, text: str) -> Json:
    return {**block, "refusal" if "refusal" in block else "text": text} if isinstance(block, dict) else text


def result_content(content: Json, old: ToolResult, new: ToolResult, text_type: str) -> Json:
    """Recorded result content with new text. Its attachments stay, unless the edit removed them."""
    if (new.text, new.attachments) == (old.text, old.attachments):
        return content
    if not isinstance(content, list):
        return new.text
    texts = [block for block in content if isinstance(block, str) or "text" in as_dict(block)]
    others = [block for block in content if block not in texts] if new.attachments else []
    text = with_text(texts[-1] if texts else {"type": text_type}, new.text)
    return [text, *others] if new.text else others or ""


def only(value: JsonObject, keys: Iterable[str]) -> JsonObject:
    return {key: item for key, item in value.items() if key in keys}
