"""Reads a grader's verdict."""

from storage.model import Json, Outcome

_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("pass", "passed", "success", "succeeded", "resolved", "correct", "true"), "passed"),
    **dict.fromkeys(("fail", "failed", "failure", "unresolved", "incorrect", "false"), "failed"),
}


def outcome_of(verdict: Json) -> Outcome | None:
    """From a flag, a word, or a reward between 0 and 1, of which only a full one passes."""
    if isinstance(verdict, str):
        return _WORDS.get(verdict.strip().lower())
    if isinstance(verdict, int | float) and 0 <= verdict <= 1:
        return "passed" if verdict > 1 - 1e-6 else "failed"
    return None
