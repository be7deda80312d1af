"""The report in words and tables, once, for the page and for every export."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from studio import figures
from studio.review import progress
from studio.review.agreement import NEAR
from studio.review.causes import KINDS
from studio.review.comparison import Comparison
from studio.review.report import Detector, Rate, Report, Tally
from studio.review.sessions import DRAWS

STATUSES = ("open", "in progress", "fixed", "won't fix")


@dataclass(frozen=True)
class Section:
    title: str
    lines: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = field(default_factory=list)


def share(rate: Rate) -> str:
    counted = f"{rate.count:,} of {rate.of:,}"
    if not rate.interval:
        return counted
    return f"{counted} (~{rate.count / rate.of:.0%}; 95% interval {rate.interval[0]:.0%} to {rate.interval[1]:.0%})"


def _figure(value: float | None, spec: str = ".2f") -> str:
    return "undefined" if value is None else format(value, spec)


def _waste(tally: Tally) -> tuple[str, str]:
    if tally.wasted_usd is None:
        return ("no price", f"~{figures.tokens(tally.wasted_tokens)}") if tally.wasted_tokens else ("no step", "–")
    without = f" (without {tally.uncosted:,})" if tally.uncosted else ""
    return figures.dollars(tally.wasted_usd, estimated=True) + without, f"~{figures.tokens(tally.wasted_tokens)}"


def _transcripts(tally: Tally) -> str:
    return f"{tally.transcripts:,}" + (f" ({tally.disputed:,} disputed)" if tally.disputed else "")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())


def summary(report: Report) -> Section:
    row, size, failed = report.review.row, len(report.review.items), report.failed
    names = ", ".join(one.name for one in progress.shares(report.review) if one.done)
    lines = [
        f"{report.read:,} of {figures.count(size, 'transcript')} read{names and ' by '}{names}. "
        f"Drawn from {row.population:,} in {row.scope}, {DRAWS[row.draw]}, with seed {row.seed}."
    ]
    if row.draw != "random":
        lines.append("The draw was not random, so the counts describe these transcripts and estimate nothing.")
    elif 0 < report.read < size:
        lines.append("The estimates assume that the unread transcripts are like the rest.")
    disputed = f" Still disputed, and left out: {report.read - failed.of:,}." * (report.read > failed.of)
    lines += [f"Failed: {share(failed)}.{disputed}"] * bool(report.read)
    if failed.count:
        unplaced = failed.count - report.interface.of
        placed = share(report.interface) if report.interface.of else "not known"
        rest = f" Not answered or disputed, and left out: {unplaced:,}." * bool(unplaced)
        lines.append(f"Failures that were interface defects: {placed}.{rest}")
    return Section("Summary", lines)


def causes(report: Report) -> Section:
    estimated = report.review.row.draw == "random"
    header = ["Cause", "Transcripts", *["Share of runs"] * estimated, "Wasted", "Tokens", "Fault of", "Tools"]
    rows = []
    for cause in report.causes:
        low, high = cause.rate.interval or (0, 0)
        rate = [f"~{cause.rate.count / cause.rate.of:.0%} ({low:.0%} to {high:.0%})"] * estimated
        whose = KINDS.get(cause.kind or "", "")
        rows.append([cause.name, _transcripts(cause.tally), *rate, *_waste(cause.tally), whose, _listed(cause.tools)])
    lines = ["Wasted is the cost of the decisions from the first bad step on."] if rows else ["No cause is named yet."]
    if any(cause.tally.uncosted and cause.tally.wasted_usd is not None for cause in report.causes):
        lines.append("“Without” counts the transcripts that have no step or no price.")
    if report.ungrouped:
        lines.append(f"Failures with no cause yet: {len({one.transcript for one in report.ungrouped}):,}.")
    return Section("Causes", lines, header, rows)


def fixes(report: Report) -> Section:
    rows = [[cause.name, cause.fix.plan, cause.fix.owner, cause.fix.status] for cause in report.causes]
    return Section("Fix list", [] if rows else ["Nothing to fix yet."], ["Cause", "Fix", "Owner", "Status"], rows)


def tools(report: Report) -> Section:
    rows = [[tool, _transcripts(tally), *_waste(tally), _listed(of)] for tool, (tally, of) in report.tools.items()]
    header = ["Tool", "Transcripts", "Wasted", "Tokens", "Causes"]
    return Section("By tool", [] if rows else ["No label blames a tool."], header, rows)


def agreement(report: Report) -> Section:
    found = report.agreement
    low_high = found.alpha_interval
    interval = f" (95% interval {low_high[0]:.2f} to {low_high[1]:.2f})" if low_high else ""
    lines = [
        f"On the verdict, over the {figures.count(found.transcripts, 'transcript')} read by two or more: "
        f"raw {_figure(found.raw, '.0%')}, {found.kappa_kind} kappa {_figure(found.kappa)}, "
        f"Krippendorff's alpha {_figure(found.alpha)}{interval}."
    ]
    if found.transcripts and found.alpha is None:
        lines.append("All of those labels give one verdict, so agreement beyond chance cannot be measured.")
    lines.append(
        f"On the first bad step, over {figures.count(found.step_pairs, 'pair')} of labels: "
        f"exact {_figure(found.step_exact, '.0%')}, within {NEAR} messages {_figure(found.step_near, '.0%')}."
    )
    if report.revised:
        lines.append(f"Labels changed after the others were shown count as first given: {report.revised:,}.")
    pairs = found.pairs if len(found.pairs) > 1 else []
    rows = [[" and ".join(p.reviewers), f"{p.transcripts:,}", f"{p.raw:.0%}", _figure(p.kappa)] for p in pairs]
    return Section("Agreement", lines, ["Reviewers", "Both read", "Raw", "Cohen's kappa"], rows)


def findings(report: Report) -> Section:
    failed, passed = report.failed.count, report.failed.of - report.failed.count

    def row(name: str, rule: Detector) -> list[str]:
        return [name, f"{rule.failed:,} of {failed:,}", f"{rule.located:,}", f"{rule.passed:,} of {passed:,}"]

    found = report.any_finding
    lines = [
        f"A warning or an error was raised on {found.failed:,} of the {failed:,} that the reviewers failed, "
        f"and on {found.passed:,} of the {passed:,} that they passed."
    ]
    if report.outcome_matches.of:
        lines.append(f"The log's own outcome matched the reviewers on {share(report.outcome_matches)}.")
    header = ["Rule", "On failures", f"Within {NEAR} messages of the first bad step", "On passes"]
    rows = [row("any", found), *(row(*rule) for rule in report.rules.items())] if report.rules else []
    return Section("The automatic findings", lines, header, rows)


def reading(report: Report) -> Section:
    return Section("Is more reading worth it?", [progress.curve(report.review).advice])


def comparison(compared: Comparison) -> Section:
    tested = compared.untested is None
    rows = [
        [change.cause, change.status or "", f"{change.before:,} of {compared.read[0]:,}"]
        + [f"{change.after:,} of {compared.read[1]:,}"]
        + ([str(change.verdict), f"{change.p:.2g}"] if tested else [])
        for change in compared.changes
    ]
    method = "Fisher's exact test; the causes' p values are adjusted for their number (Holm)."
    header = ["Cause", "Its fix", *(f"In {name}" for name in compared.names), *["Change", "p"] * tested]
    return Section(f"Since {compared.names[0]}", [compared.untested or method], header, rows)


def sections(report: Report, compared: Comparison | None = None) -> list[Section]:
    shown = (summary, causes, fixes, tools, agreement, findings, reading) if report.read else (summary, agreement)
    parts = [part(report) for part in shown]
    return [*parts, comparison(compared)] if compared else parts
