"""One colour for each kind of context, severity and outcome. Each has 3:1 contrast on both backgrounds."""

CONTEXT = {
    "system": "#7d8694",
    "tools": "#9a6fe0",
    "conversation": "#3f7fe8",
    "results": "#12968c",
    "unlogged": "#a8845c",
}
CONTEXT_NAMES = {
    "system": "system prompt",
    "tools": "tool definitions",
    "conversation": "conversation",
    "results": "tool results",
    "unlogged": "not in the log",
}
SEVERITY = {"error": "#e0483e", "warning": "#cc7514", "note": "#7d8694"}
OUTCOME = {"passed": "#279a4d", "failed": "#e0483e"}
ACCENT = "#3f7fe8"

# The same meanings, for `st.badge`.
BADGE = {"error": "red", "warning": "orange", "note": "gray", "passed": "green", "failed": "red"}
# So that colour never has to speak alone.
SYMBOL = {"error": "✕", "warning": "▲", "note": "●", "passed": "✓", "failed": "✕"}
