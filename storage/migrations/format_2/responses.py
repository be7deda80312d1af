"""Responses get new keys. The table is filled again with each transcript's figures, which are all out of date."""

from sqlalchemy import Connection

_STATEMENTS = (
    "DROP TABLE responses",
    """CREATE TABLE responses (
        transcript INTEGER NOT NULL, position INTEGER NOT NULL, "key" INTEGER NOT NULL, prompt INTEGER, reply INTEGER,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost_usd FLOAT NOT NULL,
        in_total BOOLEAN NOT NULL, is_copy BOOLEAN NOT NULL, PRIMARY KEY (transcript, position, "key"),
        FOREIGN KEY (transcript) REFERENCES transcripts (pk) ON DELETE CASCADE) WITHOUT ROWID""",
    'CREATE INDEX ix_responses_key ON responses ("key")',
)


def migrate(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
