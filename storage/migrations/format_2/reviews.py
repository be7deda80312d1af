"""Labels are written a field at a time, and a session says how it was drawn in data, not only in words."""

import json
import re

from sqlalchemy import Connection

_CONDITION = re.compile(r"(?:\(|, )(search|tool|task|min decisions|min cost): (.*?)(?=, [a-z ]+: |, a selection|\)|$)")
_SELECTIVE = re.compile(r"(?:\(|, )(?:outcome: |rule: |a selection)")


def read_scope(draw: str, scope: str) -> tuple[bool, dict[str, str]]:
    """Whether a session of format 1 was selective, and its conditions. Bundles of version 1 need this too."""
    conditions = {name.replace(" ", "_"): value for name, value in _CONDITION.findall(scope)}
    return draw != "random" or bool(_SELECTIVE.search(scope)), conditions


def migrate(connection: Connection) -> None:
    run = connection.exec_driver_sql
    run("ALTER TABLE labels DROP COLUMN serial")
    run("ALTER TABLE labels ADD COLUMN own_cause INTEGER")
    run("ALTER TABLE review_assignments ADD COLUMN handed_out BOOLEAN NOT NULL DEFAULT 0")
    run("ALTER TABLE reviews ADD COLUMN selective BOOLEAN NOT NULL DEFAULT 0")
    run("ALTER TABLE reviews ADD COLUMN conditions JSON NOT NULL DEFAULT '{}'")
    run("ALTER TABLE reviews ADD COLUMN is_copy BOOLEAN NOT NULL DEFAULT 0")
    run("UPDATE reviews SET is_copy = 1 WHERE id IN (SELECT review FROM review_items WHERE known_as != transcript)")
    for id, draw, scope in run("SELECT id, draw, scope FROM reviews").all():
        selective, conditions = read_scope(draw, scope)
        run("UPDATE reviews SET selective = ?, conditions = ? WHERE id = ?", (selective, json.dumps(conditions), id))
