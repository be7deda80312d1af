"""Column types."""

from sqlalchemy import Dialect, Text, TypeDecorator


def storable(text: str) -> str:
    """JSON allows a lone surrogate and SQLite does not, so it is written as its escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


class UserText(TypeDecorator[str]):
    """For every column that holds text from a log or a person."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)
