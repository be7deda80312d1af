"""Column types."""

from sqlalchemy import Dialect, Text, TypeDecorator

from storage.model import storable


class UserText(TypeDecorator[str]):
    """For every column that holds text from a log or a person."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)
