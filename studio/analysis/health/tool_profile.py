"""Reduces a run to what the measures across transcripts need."""

import json
from collections import defaultdict
from functools import lru_cache

from storage.model import Costs, Decision, ToolSpec, digest, storable, to_json
from storage.profile import Subject, ToolProfile, Use, carried_usd
from studio.analysis.costs.attribution import estimator_for
from studio.analysis.costs.estimates import Estimator
from studio.analysis.evidence.effects import failed
from studio.analysis.evidence.prompts import prompt_version
from studio.analysis.evidence.schemas import Checker, checker
from studio.analysis.health.sequences import path
from studio.analysis.run import Action, Run, Setup

_MAX_PATH_STEPS = 30


def tool_profile(run: Run, run_costs: Costs) -> ToolProfile:
    uses: dict[Subject, Use] = defaultdict(Use)
    settings = _count_decisions(run, uses)
    positions = {answer: position for position, answer in enumerate(run.answers)}
    for action in run.actions:
        if not action.decision:
            continue
        setup, prompt = settings[action.decision]
        spec, answer = setup.by_name.get(action.call.name), action.answer
        valid, error = _is_valid(action, spec), bool(answer and failed(answer.result))
        own = uses[Subject("tool", spec.version if spec else "", action.call.name)]
        for use in (own, prompt) if prompt else (own,):
            use.calls += 1
            use.errors += error
            use.checked += valid is not None
            use.invalid += valid is False
            if answer:
                cost = run_costs.results[positions[answer]]
                use.results.append(positions[answer])
                use.sizes.append(cost.tokens)
                use.carried_tokens += cost.carried_tokens
    for use in uses.values():
        use.carried_usd = carried_usd(run_costs, use.results)
    if run.decisions:
        uses[_path(tuple(path(run)))] = Use()
    return uses


def _count_decisions(run: Run, uses: dict[Subject, Use]) -> dict[Decision, tuple[Setup, Use | None]]:
    """Counts each decision under its tool list and its prompt. Returns its setup and the prompt's use."""
    alike: dict[tuple[Setup, int], list[Decision]] = defaultdict(list)
    for decision in run.decisions:
        start = decision.context[0][0] if decision.context else -1
        alike[run.setup(decision), start if start >= 0 and run.messages[start].role == "system" else -1].append(
            decision
        )
    estimator, settings = estimator_for(run), {}
    lists = {setup: _tool_list(setup.tools, estimator) for setup in {setup for setup, _ in alike if setup.tools}}
    for (setup, _), decisions in alike.items():
        text = run.system_prompt(decisions[0])
        prompt = uses[Subject("prompt", prompt_version(text))] if text else None
        for use in filter(None, (prompt, uses[lists[setup]] if setup.tools else None)):
            use.decisions += len(decisions)
        settings.update(dict.fromkeys(decisions, (setup, prompt)))
    return settings


def _tool_list(tools: tuple[ToolSpec, ...], estimator: Estimator) -> Subject:
    sizes = estimator.each_tool(tools)
    return _list_of(tuple([(tool.name, tool.version, size) for tool, size in zip(tools, sizes, strict=True)]))


@lru_cache(maxsize=256)
def _list_of(tools: tuple[tuple[str, str, int], ...]) -> Subject:
    members = to_json([[storable(name), version, tokens] for name, version, tokens in tools])
    return Subject("list", digest(members)[:16], detail=members)


@lru_cache(maxsize=256)
def _path(steps: tuple[str, ...]) -> Subject:
    return Subject("path", digest(to_json(steps))[:16], detail=to_json([len(steps), steps[:_MAX_PATH_STEPS]]))


def _is_valid(action: Action, spec: ToolSpec | None) -> bool | None:
    """None where there is nothing to check the arguments against."""
    if action.call.freeform or (spec and spec.kind != "function"):
        return None
    if not isinstance(action.arguments, dict):
        return False if spec else None
    check = _checker(spec.definition) if spec else None
    return not check(action.arguments) if check else None


@lru_cache(maxsize=1024)
def _checker(definition: str) -> Checker | None:
    return checker(json.loads(definition)["parameters"])
