"""A write changes only the fields that the user changed, and is refused if someone else changed those meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from storage.model import StudioError


class Conflict(StudioError):
    pass


@dataclass(frozen=True)
class Change:
    new: Mapping[str, Any]
    was: Mapping[str, Any]  # what the user saw in those fields, and in any other that the change relies on

    @classmethod
    def between(cls, seen: Mapping[str, Any], wanted: Mapping[str, Any]) -> "Change":
        new = {field: value for field, value in wanted.items() if value != seen[field]}
        return cls(new, {field: seen[field] for field in new})

    def apply(self, row: object, subject: str) -> None:
        """Call it inside the write's transaction. Applying it twice is harmless."""
        for field, seen in self.was.items():
            if getattr(row, field) not in (seen, self.new.get(field, seen)):
                raise Conflict(f"{subject} was changed elsewhere in the meantime, and that version stands.")
        for field, value in self.new.items():
            setattr(row, field, value)
