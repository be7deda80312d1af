"""YAML documents, as VCR cassettes and tool lists are written."""

import base64
from collections.abc import Iterator
from typing import ClassVar, TextIO

import yaml

from importers.document import Record
from importers.report import FileReport
from importers.values import MAX_DEPTH, too_deep
from storage.model import StudioError

MAX_CHARS = 256 * 2**20
_MAX_ALIAS_EXPANSION = 100
_TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep. Flatten it."


class _Loader(yaml.CSafeLoader):
    # JSON has no dates, so they stay text.
    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(":timestamp")]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _plain(loader: _Loader, _tag: str, node: yaml.Node) -> object:
    """A tag that names a Python or Ruby class is ignored, never obeyed."""
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.add_constructor("!binary", lambda _, node: base64.b64decode(node.value))
_Loader.add_multi_constructor("", _plain)


def records(stream: TextIO, report: FileReport) -> Iterator[Record]:
    text = stream.read(MAX_CHARS + 1)
    if len(text) > MAX_CHARS:
        raise StudioError(f"YAML is limited to {MAX_CHARS // 2**20} MB. Split the file.")
    try:
        _check_size(text)
        for number, value in enumerate(yaml.load_all(text, _Loader), 1):
            if too_deep(value):  # aliases nest deeper than the text does
                raise StudioError(_TOO_DEEP)
            yield Record(value, f"document {number}")
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        report.problem(mark and f"line {mark.line + 1:,}", f"It is not valid YAML ({cause}). Record it again.")


def _check_size(text: str) -> None:
    """Aliases let a few lines stand for billions of values, or for a cycle; refuse before building them."""
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            sizes.pop(event.anchor, None)
            open_nodes.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            total += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, MAX_CHARS)
        if len(open_nodes) > MAX_DEPTH:
            raise StudioError(_TOO_DEEP)
        if total > min(MAX_CHARS, _MAX_ALIAS_EXPANSION * len(text)):
            raise StudioError(
                f"Its YAML aliases are circular or expand it more than {_MAX_ALIAS_EXPANSION} times. "
                "Save it without aliases."
            )
