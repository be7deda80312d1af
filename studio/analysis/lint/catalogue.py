"""Every lint rule, with why it matters. docs/lint.md says what each looks for."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from studio.analysis.lint import choice, parameters, provider_rules, safety
from studio.analysis.lint.subject import Hit, Subject


class Rule(NamedTuple):
    check: Callable[[Subject], Iterable[Hit]]
    why: str


RULES = {
    "provider-mismatch": Rule(
        provider_rules.provider_mismatch, "The request fails, or the model is offered a tool with no parameters."
    ),
    "confusable-tools": Rule(
        choice.confusable_tools, "Names and descriptions are all that the model has to choose by."
    ),
    "weak-description": Rule(
        choice.weak_description, "The model has to guess when the tool applies and what comes back."
    ),
    "vague-name": Rule(choice.vague_name, "The name is the first thing that the model matches a request against."),
    "too-many-tools": Rule(
        choice.too_many_tools, "Choice gets worse as the list grows, and every call pays for every definition."
    ),
    "endpoint-mirror": Rule(choice.endpoint_mirror, "The model has to work out a sequence that code could run."),
    "mode-flag": Rule(
        choice.mode_flag, "The schema cannot say what each action needs, so wrong calls pass validation."
    ),
    "unobtainable-id": Rule(parameters.unobtainable_id, "A model that needs an id and has none makes one up."),
    "missing-enum": Rule(parameters.missing_enum, "The model sends near misses that an enum would rule out."),
    "loose-schema": Rule(
        parameters.loose_schema, "What the schema leaves open, the model guesses and validation cannot catch."
    ),
    "needless-optional": Rule(
        parameters.needless_optional, "Each parameter costs tokens and is one more thing to get wrong."
    ),
    "query-language": Rule(
        parameters.query_language, "The model must know the syntax and your field names, and can ask for anything."
    ),
    "ambiguous-date": Rule(
        parameters.ambiguous_date, "03/04 has two meanings, and “next Friday” has none without today's date."
    ),
    "unbounded-result": Rule(safety.unbounded_result, "One large result is paid for again at every later decision."),
    "unused-result-field": Rule(
        safety.unused_result_field, "They cost tokens at every later decision, though the model may still read them."
    ),
    "unguarded-write": Rule(
        safety.unguarded_write, "The model sets a confirm flag itself, and a retry does the thing twice."
    ),
    "unsandboxed-execution": Rule(
        safety.unsandboxed_execution,
        "Any text that the model reads can try to steer it, and this tool can do anything.",
    ),
    "permission-in-prompt": Rule(safety.permission_in_prompt, "A model can be talked out of an instruction."),
    "high-temperature": Rule(safety.high_temperature, "The choice of tool and its arguments vary from run to run."),
}
