"""The headers of an Anthropic Messages request: its API version, and the betas that its fields need."""

import re
from collections.abc import Iterator, Sequence

from importers.values import as_list, as_text, dig
from storage.model import JsonObject
from studio.providers.draft import Draft
from studio.providers.models import SAMPLING

BETA, VERSION = "anthropic-beta", "anthropic-version"
SAMPLING_VERSION = "2023-06-01"  # the last that takes a temperature

_EFFORT_PER_TURN = "mid-conversation-output-config-2026-07-01"
_FIELD_BETAS = {
    ("context_management",): "context-management-2025-06-27",
    ("compaction",): "compact-2026-09-04",
    ("mcp_servers",): "mcp-client-2025-11-20",
    ("fallbacks",): "server-side-fallback-2026-07-01",
    ("output_config", "task_budget"): "task-budgets-2026-03-13",
    ("thinking", "block_binding"): "thinking-binding-controls-2026-08-01",
}
# By the `type` of a tool, a block or a context edit, or by the value of `speed` or `thinking.display`.
_VALUE_BETAS = {
    "computer_20241022": "computer-use-2024-10-22",
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
    "advisor_20260301": "advisor-tool-2026-03-01",
    "compact_20260112": "compact-2026-01-12",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "tool_definition": "inline-tools-2026-09-15",
    "fast": "fast-mode-2026-02-01",
    "updates": "thinking-display-updates-2026-08-18",
    "titles": "thinking-display-titles-2026-12-01",
}


def fit(draft: Draft, requests: Sequence[JsonObject]) -> None:
    betas = [beta for beta in draft.headers.get(BETA, "").split(",") if beta]
    if not draft.same_model:
        for beta in [beta for beta in betas if not _models_take(draft, beta)]:
            betas.remove(beta)
            draft.changes.add(f"Left out the beta {beta}: this model does not have the feature.")
    # Most logs lack the headers. Where this one has them and the call was answered, they were enough.
    if not (draft.proven and VERSION in draft.headers):
        for beta in (beta for request in requests for beta in _needed(request)):
            if _feature(beta) not in map(_feature, betas):
                betas.append(beta)
                draft.changes.add(f"Added the beta {beta}, which the request needs and the log does not name.")
    draft.headers.pop(BETA, None)
    if betas:
        draft.headers[BETA] = ",".join(betas)
    if any(not request.keys().isdisjoint(SAMPLING) for request in requests):
        draft.headers[VERSION] = SAMPLING_VERSION


def _feature(beta: str) -> str:
    """What all versions of a beta share. Claude Code has a name of its own for one."""
    name = re.sub(r"-\d{4}-\d\d-\d\d$", "", beta)
    return _feature(_EFFORT_PER_TURN) if name == "per-turn-control" else name


def _models_take(draft: Draft, beta: str) -> bool:
    match _feature(beta):
        case "mid-conversation-output-config":
            return all(model.effort_per_turn for model in draft.models)
        case "mid-conversation-tool-changes" | "mid-conversation-system-clear-at" | "inline-tools":
            return all(model.system_messages for model in draft.models)
        case "effort":
            return all(model.efforts for model in draft.models)
    return True


def _needed(request: JsonObject) -> Iterator[str]:
    yield from (beta for path, beta in _FIELD_BETAS.items() if dig(request, *path))
    typed = [*as_list(request.get("tools")), *as_list(dig(request, "context_management", "edits"))]
    for message in as_list(request.get("messages")):
        if dig(message, "role") == "system":
            typed += [each for block in as_list(message.get("content")) for each in (block, dig(block, "tool"))]
            if message.get("output_config"):
                yield _EFFORT_PER_TURN
            if message.get("clear_at"):
                yield "mid-conversation-system-clear-at-2026-08-21"
    values = [*(dig(each, "type") for each in typed), request.get("speed"), dig(request, "thinking", "display")]
    yield from (_VALUE_BETAS[value] for value in map(as_text, values) if value in _VALUE_BETAS)
