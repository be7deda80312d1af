"""The system prompt of a decision, and its version."""

from storage.gaps import Gap
from storage.model import Decision, digest, indexes
from studio.analysis.run import Run


def system_prompt(run: Run, decision: Decision) -> str | None:
    """The prompt outside the history and the system messages that open it, or None if the log lacks it."""
    texts = [run.setup(decision).system]
    for index in indexes(decision.context):
        if run.messages[index].role != "system":
            break
        texts.append(run.messages[index].text)
    known = decision.recorded and Gap.NO_SYSTEM not in decision.gaps
    return "\n\n".join(filter(None, texts)) or ("" if known else None)


def prompt_version(prompt: str) -> str:
    return digest(prompt)[:8]
