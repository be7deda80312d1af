"""Tables for the entries of logs, which transcripts are assembled from."""

from sqlalchemy import Index, text
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class GroupRow(SQLModel, table=True):
    """Entries that are assembled together: a trace, a session with its sub-agents, or calls that may join."""

    __tablename__ = "entry_groups"
    __table_args__ = (
        Index("pending_groups", "project", sqlite_where=text("pending")),
        {"sqlite_autoincrement": True},  # a process may still hold the number of a deleted one
    )

    pk: int = Field(default=None, primary_key=True)
    project: str = Field(sa_type=UserText)
    assembler: str
    revision: int = 0  # counts all changes but the arrival of entries
    pending: bool = False  # entries have arrived since it was last assembled


class GroupLinkRow(SQLModel, table=True):
    """A hash of a name by which new entries find their group."""

    __tablename__ = "group_links"
    __table_args__ = ({"sqlite_with_rowid": False},)

    name: int = Field(primary_key=True)
    entry_group: int = Field(primary_key=True, foreign_key="entry_groups.pk", ondelete="CASCADE", index=True)


class EntriesRow(SQLModel, table=True):
    """The entries that one transcript holds or, with no transcript, some that have arrived and are in none."""

    __tablename__ = "entries"
    __table_args__ = ({"sqlite_autoincrement": True},)

    pk: int = Field(default=None, primary_key=True)
    entry_group: int = Field(foreign_key="entry_groups.pk", ondelete="CASCADE", index=True)
    transcript: int | None = Field(default=None, foreign_key="transcripts.pk", ondelete="CASCADE", index=True)
    # The transcript was assembled from them, and they are compressed against its bodies. Otherwise it came whole.
    is_source: bool = False
    file: str = Field(default="", sa_type=UserText)
    position: int = 0  # in that file, of the first transcript that they make
    entry_keys: bytes
    content: bytes


class AliasRow(SQLModel, table=True):
    """The id of a transcript that was joined into another."""

    __tablename__ = "aliases"

    id: str = Field(primary_key=True)
    transcript: str = Field(foreign_key="transcripts.id", ondelete="CASCADE", index=True)
