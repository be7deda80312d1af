"""tau-bench: OpenAI chat messages under `traj`, with a reward."""

from collections.abc import Iterator

from importers.builder import Builder
from importers.document import Source
from importers.outcomes import outcome_of
from importers.values import as_dict, as_text, dig, without
from storage.model import Json, StudioError, Transcript, digest


def _run(run: Json) -> Iterator[Transcript]:
    if not isinstance(dig(run, "traj"), list):
        raise StudioError("Skipped: this run has no `traj` list of messages. Export it again.")
    builder = Builder()
    builder.main.history("openai-chat", {}, run["traj"])
    task_id = as_text(run.get("task_id"))
    # Task ids restart in each domain, and the policy in the first message tells the domains apart.
    policy = digest(as_text(dig(run, "traj", 0, "content")))[:8]
    yield builder.finish(
        "tau-bench",
        source_id=f"{task_id}-{as_text(run.get('trial', 0))}",
        task=f"{task_id} ({policy})",
        outcome=outcome_of(run.get("reward")),
        metadata=without(run, "traj"),
    )


SOURCE = Source(
    "tau-bench",
    recognises=lambda value: {"task_id", "traj"} <= as_dict(value).keys(),
    read=lambda document: document.each(_run),
    omits="tau-bench records no tool definitions, model name or token usage.",
)
