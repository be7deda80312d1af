"""Typed records as the JSON that is stored."""

from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from storage.model import Json

_T = TypeVar("_T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class Codec(Generic[_T]):
    """It leaves the writing of the JSON to its caller, as pydantic's own writer refuses a log's lone surrogates."""

    def __init__(self, kind: type[_T]) -> None:
        self._kind: Any = kind

    def dump(self, record: _T, *, without: set[str] | None = None) -> Json:
        return _adapter(self._kind).dump_python(record, exclude=without)

    def load(self, stored: Json) -> _T:
        record: _T = _adapter(self._kind).validate_python(stored)
        return record
