"""Results move from one packed analysis and one stamp to a result per scanner.

They get a version that no scanner has, so each is worked out again by the first process that has its code. The
findings of a user's own rule stay until then.
"""

import hashlib
import json
from collections import defaultdict
from typing import Any

import zstandard
from sqlalchemy import Connection

_VERSION = "format-1"
_BUILT_IN = {
    *("loop", "repeated-error", "invented-argument", "invalid-arguments", "unknown-tool", "oversized-result"),
    *("unhelpful-error", "empty-as-error", "transient-error", "retried-refusal", "leaky-refusal"),
    *("unsafe-write-retry", "false-success", "instruction-in-result", "silent-stop", "context-pressure"),
}
_OWNED = "FOREIGN KEY (transcript) REFERENCES transcripts (pk) ON DELETE CASCADE"
_NEW_TABLES = (
    "DROP TABLE findings",
    f"""CREATE TABLE findings (
        transcript INTEGER NOT NULL, position INTEGER NOT NULL, "key" TEXT NOT NULL, rule VARCHAR NOT NULL,
        severity VARCHAR NOT NULL, tool TEXT NOT NULL, repeats INTEGER NOT NULL, wasted_tokens INTEGER NOT NULL,
        wasted_usd FLOAT, detail VARCHAR NOT NULL, PRIMARY KEY (transcript, position), {_OWNED}) WITHOUT ROWID""",
    "CREATE INDEX ix_findings_rule ON findings (rule)",
    'CREATE TABLE result_sets ("key" INTEGER NOT NULL, content VARCHAR NOT NULL, PRIMARY KEY ("key"))',
    f"""CREATE TABLE scans (
        transcript INTEGER NOT NULL, revision INTEGER NOT NULL, result_set INTEGER NOT NULL, PRIMARY KEY (transcript),
        {_OWNED}, FOREIGN KEY (result_set) REFERENCES result_sets ("key"))""",
    "CREATE INDEX ix_scans_result_set ON scans (result_set)",
    """CREATE TRIGGER drop_unused_result_set AFTER DELETE ON scans
        WHEN NOT EXISTS (SELECT 1 FROM scans WHERE result_set = old.result_set)
        BEGIN DELETE FROM result_sets WHERE key = old.result_set; END""",
    f"CREATE TABLE costs (transcript INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (transcript), {_OWNED})",
    """CREATE TABLE added_rules (
        project TEXT NOT NULL, id VARCHAR NOT NULL, title TEXT NOT NULL, severity VARCHAR NOT NULL,
        looks_for TEXT NOT NULL, why TEXT NOT NULL, fix TEXT NOT NULL, PRIMARY KEY (project, id)) WITHOUT ROWID""",
)
_CLEAR_UP = (
    "DELETE FROM tool_uses WHERE subject IN (SELECT pk FROM tool_subjects WHERE kind = 'unchecked')",
    "ALTER TABLE documents DROP COLUMN analysis",
    "DROP INDEX transcripts_listed",
    "ALTER TABLE transcripts DROP COLUMN stamp",
    """CREATE INDEX transcripts_listed ON transcripts (
        project, origin_id, pk, id, model, outcome, task, revision, carried_tokens, cost_usd, usage_complete)""",
)


def migrate(connection: Connection) -> None:
    for statement in _NEW_TABLES:
        connection.exec_driver_sql(statement)
    _move_results(connection)
    for statement in _CLEAR_UP:
        connection.exec_driver_sql(statement)


def _move_results(connection: Connection) -> None:
    run = connection.exec_driver_sql
    analysed = []
    # A clean result left no trace, but transcripts with one stamp were read by the same rules.
    added: dict[tuple[str, str], set[str]] = defaultdict(set)
    query = "SELECT pk, revision, project, stamp, analysis FROM transcripts JOIN documents ON transcript = pk"
    for pk, revision, project, stamp, packed in run(query):
        try:
            *_, findings, unchecked = json.loads(zstandard.decompress(packed).decode("utf-8", "surrogatepass"))
        except zstandard.ZstdError:  # damaged, and worked out again
            continue
        if rows := [_finding_row(pk, position, finding) for position, finding in enumerate(findings)]:
            run("INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        added[project, stamp] |= {*(finding[0] for finding in findings), *unchecked} - _BUILT_IN
        analysed.append((pk, revision, project, stamp, unchecked))

    for pk, revision, project, stamp, unchecked in analysed:
        scanners = {rule: _result(unchecked.get(rule)) for rule in _BUILT_IN | added[project, stamp]}
        content = json.dumps([_VERSION, scanners], sort_keys=True, separators=(",", ":"))
        key = int(hashlib.sha256(content.encode()).hexdigest()[:12], 16)
        run("INSERT OR IGNORE INTO result_sets VALUES (?, ?)", (key, content))
        run("INSERT INTO scans VALUES (?, ?, ?)", (pk, revision, key))
    for (project, _), rules in added.items():
        for rule in rules:  # format 1 kept no title or advice
            run("INSERT OR IGNORE INTO added_rules VALUES (?, ?, ?, 'warning', '', '', '')", (project, rule, rule))


def _result(reason: str | None) -> list[str]:
    if reason is None:
        return [_VERSION, "checked", ""]
    return [_VERSION, "failed" if reason.startswith("The rule failed:") else "unchecked", reason]


def _finding_row(pk: int, position: int, finding: list[Any]) -> tuple[object, ...]:
    rule, severity, message, decisions, evidence, tool, repeats, wasted_tokens, wasted_usd = finding
    key = _storable(f"{rule}:{tool or ''}:{evidence[0] if evidence else ''}")
    detail = json.dumps([message, tool, decisions, evidence, []])
    return pk, position, key, rule, severity, _storable(f"{tool or ''}"), repeats, wasted_tokens, wasted_usd, detail


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()
