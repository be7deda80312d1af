"""The table that says which part of a project has changed. Triggers keep it, so no writer can forget to."""

from sqlalchemy import DDL, event
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText

SLICE_RUNS = 4096


class SliceRow(SQLModel, table=True):
    """A project's transcripts among `SLICE_RUNS` consecutive keys. Versions are random, so none comes back."""

    __tablename__ = "slices"
    __table_args__ = ({"sqlite_with_rowid": False},)

    number: int = Field(primary_key=True)
    project: str = Field(primary_key=True, sa_type=UserText)
    runs: int
    text_version: int  # new when a transcript comes, goes or is rewritten
    version: int  # new then too, and when its row, its results or its dismissals change


_TRIGGERS = [
    f"""CREATE TRIGGER slice_gains AFTER INSERT ON transcripts BEGIN
    INSERT INTO slices VALUES (new.pk / {SLICE_RUNS}, new.project, 1, random(), random())
    ON CONFLICT (number, project) DO UPDATE SET runs = runs + 1, text_version = random(), version = random(); END""",
    f"""CREATE TRIGGER slice_loses AFTER DELETE ON transcripts BEGIN
    UPDATE slices SET runs = runs - 1, text_version = random(), version = random()
    WHERE number = old.pk / {SLICE_RUNS} AND project = old.project;
    DELETE FROM slices WHERE number = old.pk / {SLICE_RUNS} AND runs = 0; END""",
    f"""CREATE TRIGGER slice_changes AFTER UPDATE ON transcripts BEGIN
    UPDATE slices SET version = random(),
    text_version = CASE WHEN (new.digest, new.revision) = (old.digest, old.revision) THEN text_version ELSE random() END
    WHERE number = new.pk / {SLICE_RUNS} AND project = new.project; END""",
    *(
        f"""CREATE TRIGGER slice_sees_{action.lower()}_on_{table} AFTER {action} ON {table} BEGIN
        UPDATE slices SET version = random() WHERE number = {row}.transcript / {SLICE_RUNS}; END"""
        for table in ("scans", "dismissals")
        for action, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old"))
    ),
]
for _trigger in _TRIGGERS:
    event.listen(SQLModel.metadata, "after_create", DDL(_trigger))  # type: ignore[no-untyped-call]
