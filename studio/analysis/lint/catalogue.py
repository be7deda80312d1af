"""What each lint rule looks for, why it matters, and how to fix it."""

from typing import NamedTuple


class Rule(NamedTuple):
    looks_for: str
    why: str
    fix: str


RULES: dict[str, Rule] = {
    "provider-mismatch": Rule(
        "A definition that its API refuses: the schema under the wrong key, a bad or repeated name, an invalid schema, "
        "or a broken strict schema. A warning for a required parameter that is not defined.",
        "The request fails, or the model is offered a tool with no parameters.",
        "Write the definition in the shape of the API that you call.",
    ),
    "confusable-tools": Rule(
        "Two tools with synonymous names or overlapping descriptions, where neither says when to prefer the other. "
        "With transcripts: pairs that the model mixes up.",
        "Names and descriptions are all that the model has to choose by.",
        "Say in each description when to use the other tool, or merge the two.",
    ),
    "weak-description": Rule(
        "A description that is missing, a few words long, the name again, or full of hedging.",
        "The model has to guess when the tool applies and what comes back.",
        "Say what the tool does and returns, when to use it, and when not to.",
    ),
    "vague-name": Rule(
        "A name that says nothing (get_data) or names the implementation (query_db).",
        "The name is the first thing that the model matches a request against.",
        "Name the outcome: find_unpaid_invoices.",
    ),
    "too-many-tools": Rule(
        "13 or more tools offered at once; a warning above 20. Deferred tools are not counted. With transcripts: the "
        "tools that were never called.",
        "Choice gets worse as the list grows, and every call pays for every definition.",
        "Merge tools, disclose them by namespace, or delegate to a sub-agent.",
    ),
    "endpoint-mirror": Rule(
        "Three or more tools that quote or are named after web routes, or whole sets of create, read, update and "
        "delete calls.",
        "The model has to work out a sequence that code could run.",
        "Offer one tool for each thing that a user wants done.",
    ),
    "mode-flag": Rule(
        "One tool with an argument that chooses between jobs, and parameters that apply to only some of them.",
        "The schema cannot say what each action needs, so wrong calls pass validation.",
        "Make one tool for each action, with its own required parameters.",
    ),
    "unobtainable-id": Rule(
        "A required id that no tool says it returns and a user would not know. With transcripts: ids that were in no "
        "message or result.",
        "A model that needs an id and has none makes one up.",
        "Add a tool that returns the id, or accept something that a user knows.",
    ),
    "missing-enum": Rule(
        "A free string whose description lists its values. With transcripts: the spellings that were sent.",
        "The model sends near misses that an enum would rule out.",
        "Declare the values as an enum.",
    ),
    "loose-schema": Rule(
        "Missing types, descriptions, units or required list; objects, arrays and JSON strings with no stated "
        "contents; more than three levels of nesting.",
        "What the schema leaves open, the model guesses and validation cannot catch.",
        "Give each parameter a type, a description and a unit, and keep the schema flat.",
    ),
    "needless-optional": Rule(
        "A parameter whose definition allows or asks for one value. With transcripts: one that has one value in 95% of "
        "20 or more calls, or is never sent. With --defaults: every schema default.",
        "Each parameter costs tokens and is one more thing to get wrong.",
        "Set the value on the server and remove the parameter.",
    ),
    "query-language": Rule(
        "A parameter that takes SQL or another filter language.",
        "The model must know the syntax and your field names, and can ask for anything.",
        "Offer typed filters for the usual questions.",
    ),
    "ambiguous-date": Rule(
        "A date with no stated format, or date parameters with no current date in the system prompt. With transcripts: "
        "the formats that were sent.",
        "03/04 has two meanings, and “next Friday” has none without today's date.",
        "State the format and the time zone, and put today's date in the context.",
    ),
    "unbounded-result": Rule(
        "A list or search tool with no stated limit or cursor. With transcripts: a result of 100 rows or more.",
        "One large result is paid for again at every later decision.",
        "Cap the rows, say the cap, and return a total and a cursor.",
    ),
    "unused-result-field": Rule(
        "With transcripts: fields of JSON results that the model never quoted or passed on in ten or more transcripts, "
        "when they are 5% of the tool's output.",
        "They cost tokens at every later decision. The model may still read them, so this is only a note.",
        "Replay without the fields, and drop them if nothing changes.",
    ),
    "unguarded-write": Rule(
        "A destructive tool with a confirm flag or no guard; a tool that pays, books, creates or sends with no "
        "idempotency key.",
        "The model sets a confirm flag itself, and a retry does the thing twice.",
        "Have one call preview and return a token, and another commit with it. Take an idempotency key.",
    ),
    "unsandboxed-execution": Rule(
        "A shell or code tool that states no sandbox, time limit or other restriction.",
        "Any text that the model reads can try to steer it, and this tool can do anything.",
        "Run it in a sandbox, and say what it can reach and how long it may take.",
    ),
    "permission-in-prompt": Rule(
        "A sentence of the system prompt that restricts a tool to some users.",
        "A model can be talked out of an instruction.",
        "Build the tool list for each caller, and check the right on the server.",
    ),
    "high-temperature": Rule(
        "A request with tools and a temperature above 0.2, on a model that takes one.",
        "The choice of tool and its arguments vary from run to run.",
        "Use 0.2 or less for decisions that call tools.",
    ),
}
