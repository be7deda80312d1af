"""Changed copies of the records that are made for every span and call."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

_T = TypeVar("_T")


def changed(record: _T, **changes: Any) -> _T:
    """As `dataclasses.replace`, in a third of the time. For records with slots that are not frozen at run time."""
    kind: type = type(record)
    copy: _T = kind(*_arguments_of(kind)(record))
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy


@cache
def _arguments_of(kind: type) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(field.name for field in fields(kind) if field.init))
