"""Adds the table that says which part of a project has changed."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE slices (
    number INTEGER NOT NULL, project TEXT NOT NULL, runs INTEGER NOT NULL, text_version INTEGER NOT NULL,
    version INTEGER NOT NULL, PRIMARY KEY (number, project)) WITHOUT ROWID""",
    "INSERT INTO slices SELECT pk / 4096, project, count(*), random(), random() FROM transcripts GROUP BY 1, 2",
    """CREATE TRIGGER slice_gains AFTER INSERT ON transcripts BEGIN
    INSERT INTO slices VALUES (new.pk / 4096, new.project, 1, random(), random())
    ON CONFLICT (number, project) DO UPDATE SET runs = runs + 1, text_version = random(), version = random(); END""",
    """CREATE TRIGGER slice_loses AFTER DELETE ON transcripts BEGIN
    UPDATE slices SET runs = runs - 1, text_version = random(), version = random()
    WHERE number = old.pk / 4096 AND project = old.project;
    DELETE FROM slices WHERE number = old.pk / 4096 AND runs = 0; END""",
    """CREATE TRIGGER slice_changes AFTER UPDATE ON transcripts BEGIN
    UPDATE slices SET version = random(),
    text_version = CASE WHEN (new.digest, new.revision) = (old.digest, old.revision) THEN text_version ELSE random() END
    WHERE number = new.pk / 4096 AND project = new.project; END""",
    *(
        f"""CREATE TRIGGER slice_sees_{action.lower()}_on_{table} AFTER {action} ON {table} BEGIN
        UPDATE slices SET version = random() WHERE number = {row}.transcript / 4096; END"""
        for table in ("scans", "dismissals")
        for action, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old"))
    ),
)


def add(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
