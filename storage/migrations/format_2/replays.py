"""Experiments, suites and drafts: records with fields take the place of sentences.

Format 1 scored a sample as met when a symptom was merely absent, or in spite of an invalid call. Those that it cannot
vouch for become unproven or missed.
"""

import hashlib
import json
import re
from typing import Any

from sqlalchemy import Connection
from zstandard import ZstdCompressor, ZstdDecompressor

_Json = dict[str, Any]

_TABLES = """
DROP TRIGGER experiment_follows_cases;
ALTER TABLE experiments ADD COLUMN deleted_cases INTEGER NOT NULL DEFAULT 0;
ALTER TABLE suite_cases ADD COLUMN step VARCHAR;
ALTER TABLE edit_drafts ADD COLUMN replaced JSON NOT NULL DEFAULT '[]';
ALTER TABLE edit_drafts ADD COLUMN form JSON NOT NULL DEFAULT '{}';
ALTER TABLE experiment_loans RENAME TO borrowed_results;
ALTER TABLE borrowed_results RENAME COLUMN lender TO transcript;
DROP INDEX ix_experiment_loans_lender;
CREATE INDEX ix_borrowed_results_transcript ON borrowed_results (transcript)
"""
_TRIGGER = """
CREATE TRIGGER experiment_follows_cases AFTER DELETE ON experiment_cases BEGIN
  UPDATE experiments SET headline = NULL, deleted_cases = deleted_cases + 1, changes = (
    SELECT json_group_array(json(value)) FROM json_each(changes) WHERE json_extract(value, '$.decisions') IS NULL
  ) WHERE id = old.experiment;
  DELETE FROM experiments
    WHERE id = old.experiment AND NOT EXISTS (SELECT 1 FROM experiment_cases WHERE experiment = old.experiment);
END
"""
_STEP_IN_NAME = re.compile(r", (?:decision (\d+)|failed call (f\d+))$")
_SOURCES = {
    "from the recording, where this tool": "constant",
    "from the recording": "recording",
    "from the schema check": "schema",
    "borrowed from": "borrowed",
    "simulated": "simulated",
    "from the live tool": "live",
}
_EVIDENCE = {"tool": "wanted tool", "arguments": "wanted call", "none": "no call", "rubric": "rubric"}
_KEPT = ("state", "ending", "choice", "recorded_choice", "answer", "steps", "calls", "invalid_calls", "problems")
_KEPT_TOO = ("on_path", "repeat_key", "input_tokens", "output_tokens")


def migrate(connection: Connection) -> None:
    for statement in (*_TABLES.split(";"), _TRIGGER):
        connection.exec_driver_sql(statement)
    for id, design, changes in connection.exec_driver_sql("SELECT id, design, changes FROM experiments").all():
        _experiment(connection, id, json.loads(design), json.loads(changes))
    for rowid, line in connection.exec_driver_sql(
        "SELECT rowid, line FROM suite_cases WHERE transcript NOT NULL"
    ).all():
        if named := _STEP_IN_NAME.search(json.loads(line)["name"]):
            step = named[2] or f"d{named[1]}"
            connection.exec_driver_sql("UPDATE suite_cases SET step = ? WHERE rowid = ?", (step, rowid))
    _typed_models(connection)


def _experiment(connection: Connection, id: str, design: _Json, changes: list[str]) -> None:
    run, identities = connection.exec_driver_sql, []
    query = 'SELECT position, transcript, step, requests, "case" FROM experiment_cases WHERE experiment = ? ORDER BY 1'
    for position, transcript, step, requests, stored in run(query, (id,)).all():
        old, where = json.loads(stored), (id, position)
        step, expect = "" if old["request"] else step, old["expect"] and _expectation(old["expect"])
        case = {key: old[key] for key in ("request", "was_right", "api")}
        case |= {"title": _STEP_IN_NAME.sub("", old["name"]) if step else old["name"], "expect": expect}
        change = 'UPDATE experiment_cases SET step = ?, "case" = ? WHERE experiment = ? AND position = ?'
        run(change, (step, json.dumps(case), *where))
        identities.append([transcript, step, expect, requests])
        samples = "SELECT rowid, summary, journal FROM experiment_samples WHERE experiment = ? AND position = ?"
        for rowid, summary, journal in run(samples, where).all():
            entries = json.loads(ZstdDecompressor().decompress(journal).decode("utf-8", "surrogatepass"))
            sample = _sample(json.loads(summary), entries, old["expect"])
            packed = ZstdCompressor().compress(json.dumps([*filter(None, map(_entry, entries))]).encode())
            run(
                "UPDATE experiment_samples SET summary = ?, journal = ? WHERE rowid = ?",
                (json.dumps(sample), packed, rowid),
            )
    # By its fingerprint, repeating a command finds the experiment that it left unfinished.
    asked = {key: value for key, value in design.items() if key not in ("endpoint", "output_limit")}
    text = json.dumps([asked, identities], ensure_ascii=False, separators=(",", ":"))
    fingerprint = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    change = "UPDATE experiments SET changes = ?, fingerprint = ?, headline = NULL WHERE id = ?"
    run(change, (json.dumps([*map(_change, changes)]), fingerprint, id))


def _change(sentence: str) -> _Json:
    counted = re.fullmatch(r"(.*) \((\d+) of \d+ decisions\)", sentence, re.DOTALL)
    return {"text": counted[1], "decisions": int(counted[2])} if counted else {"text": sentence, "decisions": None}


def _expectation(old: _Json) -> _Json:
    kind, subject = old["kind"], old["subject"]
    return {
        "calls": [{"tool": subject, "arguments": old["arguments"] or None}] if kind in ("tool", "arguments") else [],
        "no_call": kind == "none",
        "no_question": False,
        "no_finding": subject if kind == "finding" else None,
        "rubric": subject if kind == "rubric" else None,
        "as_recorded": old["valid_only"],
    }


def _sample(old: _Json, entries: list[_Json], expect: _Json | None) -> _Json:
    def spend(usd: str, tokens: str) -> _Json:
        return {"usd": old.get(usd, 0.0), "tokens": old.get(tokens, 0)}

    sample = {key: old[key] for key in (*_KEPT, *_KEPT_TOO) if key in old}
    sample["bill"] = {
        "known": spend("spent_usd", "unpriced_tokens"),
        "unconfirmed": spend("unknown_usd", "unknown_tokens"),
        "dearest": spend("dearest_usd", "dearest_tokens"),
        "estimated": old.get("estimated", False),
    }
    if old.get("question"):
        sample["question"] = dict(zip(("tool", "arguments", "key"), old["question"], strict=True))
    if entries and entries[-1]["kind"] == "order":
        sample["order"] = entries[-1]["how"]
    if expect and old.get("met") is not None:
        sample["score"] = _score(old, expect["kind"])
    return sample


def _score(old: _Json, kind: str) -> _Json:
    judged = old["reason"] and f"The judge: {old['reason']}"
    if old["invalid_calls"]:
        reason = f"It made an invalid call. {' '.join(old['problems'])}"
        return {"outcome": "missed", "reason": reason, "as_stated": old["met"]}
    if not old["met"]:
        return {"outcome": "missed", "reason": judged}
    if kind in _EVIDENCE:
        return {"outcome": "met", "reason": judged, "evidence": _EVIDENCE[kind]}
    if kind == "valid" and old["on_path"]:
        return {"outcome": "met", "evidence": "recorded result"}
    return {"outcome": "unproven", "reason": "Only the absence of a fault was checked.", "doubt": "unanswered"}


def _entry(old: _Json) -> _Json | None:
    """None for costs and orders, which the sample now holds."""
    if old["kind"] == "reply":
        tokens = {"input_tokens": old["input"], "output_tokens": old["output"]}
        return {key: old[key] for key in ("kind", "response", "at", "seconds")} | tokens
    if old["kind"] == "stop":
        return {"kind": "stop", "reason": old["text"]}
    if old["kind"] != "answer":
        return None
    if "role" in old:
        return {"kind": "turn", "role": old["role"], "parts": old["parts"]}
    origin = old["origin"]
    lost = re.search(r"without its ([\d,]+) attachment", origin)
    return {
        "kind": "result",
        "text": old["text"],
        "source": next((source for words, source in _SOURCES.items() if origin.startswith(words)), "typed"),
        "is_error": old["is_error"],
        "borrowed_from": old.get("lender"),
        "other_arguments": "where the arguments differed" in origin,
        "lost_attachments": int(lost[1].replace(",", "")) if lost else 0,
        "edited": ", as edited" in origin,
        "trimmed": origin.endswith(", trimmed"),
    }


def _typed_models(connection: Connection) -> None:
    """A model typed beside an endpoint held for the whole database. It now goes to the projects that have replays."""
    run = connection.exec_driver_sql
    stored = {row.key: row.value for row in run("SELECT key, value FROM settings WHERE project = ''")}
    if "endpoint_models" not in stored:
        return
    endpoints = json.loads(stored.get("endpoints", "{}"))
    models = {
        name: {"model": model, "in_place_of": endpoints.get(name, {}).get("model")}
        for name, model in json.loads(stored["endpoint_models"]).items()
    }
    run("DELETE FROM settings WHERE project = '' AND key = 'endpoint_models'")
    copy = "INSERT INTO settings (project, key, value) SELECT DISTINCT project, 'endpoint_models', ? FROM experiments"
    run(copy, (json.dumps(models),))
