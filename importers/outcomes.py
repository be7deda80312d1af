"""Reads a grader's verdict."""

import re

from storage.model import Json, Outcome

_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("pass", "passed", "success", "succeeded", "resolved", "correct", "true", "yes"), "passed"),
    **dict.fromkeys(("fail", "failed", "failure", "unresolved", "incorrect", "false", "no"), "failed"),
}
_REWARD = re.compile(r"[01]([.,][0-9]+)?(e[+-]?[0-9]+)?")


def outcome_of(verdict: Json) -> Outcome | None:
    """From a flag, a word, or a reward between 0 and 1, of which only a full one passes."""
    if isinstance(verdict, str):
        word = verdict.strip().lower()
        return outcome_of(float(word.replace(",", "."))) if _REWARD.fullmatch(word) else _WORDS.get(word)
    if isinstance(verdict, int | float) and 0 <= verdict <= 1:
        return "passed" if verdict > 1 - 1e-6 else "failed"
    return None
