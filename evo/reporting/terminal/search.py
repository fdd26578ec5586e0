"""The output of `evo show` for a search."""

import shlex
import textwrap
from collections import Counter

from rich.console import Console

from evo import formatting
from evo.reporting.messages import extract_cause, list_notices
from evo.reporting.terminal import tables
from evo.reporting.terminal.finals import format_comparisons, print_goal, print_legend
from evo.results.finals import spec_to_json
from evo.results.run import Run
from evo.results.stored_run import Json, StoredRun

MAX_ANCESTORS = 8
MAX_LISTED_FAILURES = 5
STATUS_STYLES = {"survivor": "green", "failed": "yellow"}


def print_run(run: Run) -> None:
    console, summary = tables.make_console(), run.summary()
    cost = summary["cost"]
    states = Counter(candidate["state"] for candidate in summary["candidates"])
    failed = f" ({states['failed']} failed)" if states["failed"] else ""
    console.print(
        f"{run.location}: {run.status}. {formatting.format_quantity(states.total(), 'candidate')}{failed}, "
        f"{formatting.format_count(cost['train_steps'])} training "
        f"steps, {formatting.format_duration(cost['wall_seconds'])}.",
        style="bold",
    )
    print_warnings(console, summary)
    for name, goal in summary["goals"].items():
        print_goal(console, name, goal)
    _print_failed_candidates(console, run)
    print_legend(console, summary)
    print_resume_hint(console, run)


def _print_failed_candidates(console: Console, run: Run) -> None:
    failures = [
        (candidate, reasons[0])
        for candidate in run.population.candidates.values()
        if (
            reasons := [
                decision.reason for _, decision in candidate.rung_decisions if decision.outcome == "failed"
            ]
        )
    ]
    if not failures:
        return
    console.print("\nFailed in the search:", style="bold")
    for candidate, reason in failures[:MAX_LISTED_FAILURES]:
        console.print(f"  {candidate.id:8}  {formatting.format_reward(spec_to_json(candidate.spec))}")
        console.print(f"  {'':8}  {extract_cause(reason)}.", style="yellow")
    if unlisted := failures[MAX_LISTED_FAILURES:]:
        console.print(f"  and {len(unlisted):,} more. --csv lists them.")
    console.print(f"  For details: evo show {shlex.quote(run.location)} {failures[0][0].id}", style="dim")


def print_warnings(console: Console, summary: Json) -> None:
    for warning in filter(None, [summary["error"], *summary["damage"], *list_notices(summary)]):
        console.print(warning, style="yellow")


def print_resume_hint(console: Console, run: StoredRun) -> None:
    if run.status in ("interrupted", "damaged"):
        console.print(f"\nContinue with: {run.format_resume_command()}")


def print_candidate(candidate: Json) -> None:
    console, ancestry = tables.make_console(), candidate["ancestry"]
    active_goals = f" for {' and '.join(candidate['wanted_by'])}" if candidate["wanted_by"] else ""
    console.print(f"{candidate['id']}: {formatting.format_reward(candidate)}", style="bold")
    console.print(f"Added in round {candidate['round']}. State: {candidate['state']}{active_goals}.")
    for ancestor in ancestry[:MAX_ANCESTORS]:
        console.print(f"  mutated from {ancestor['id']}: {formatting.format_reward(ancestor)}")
    if earlier := ancestry[MAX_ANCESTORS:]:
        console.print(f"  and {len(earlier):,} earlier, back to {earlier[-1]['id']}. --json lists them.")
    console.print()
    for goal, status in candidate["goals"].items():
        reason = f"{extract_cause(status['why'])}." if status["state"] == "failed" else status["why"]
        console.print(f"{goal}: {reason}", style=STATUS_STYLES.get(status["state"]))
        if score := candidate["finals"].get(goal):
            console.print(f"  Finals for {goal}: {_format_finals_result(score)}.")
    if rungs := [rung for goal in candidate["goals"] for rung in candidate["rungs"] if rung["goal"] == goal]:
        _print_rungs(console, rungs)
    _print_tracebacks(console, candidate)


def _print_tracebacks(console: Console, candidate: Json) -> None:
    """Print each distinct traceback once: goals that share learners share their failures."""
    failures = [decision["reason"] for decision in candidate["verdicts"] if decision["outcome"] == "failed"]
    failures += [score["failure"] for score in candidate["finals"].values() if "failure" in score]
    for traceback in dict.fromkeys(failure.partition("\n")[2].strip("\n") for failure in failures):
        if traceback:
            console.print(f"\n{textwrap.indent(traceback, '  ')}", soft_wrap=True)


def _format_finals_result(score: Json) -> str:
    if score["mean"] is None:
        return f"failed, as {extract_cause(score['failure'])}" if "failure" in score else "pending"
    return ", ".join(filter(None, [formatting.format_interval(score), format_comparisons(score["versus"])]))


def _print_rungs(console: Console, rungs: list[Json]) -> None:
    number_columns = map(tables.make_number_column, ["rung", "steps", "fitness"])
    table = tables.make_table(tables.make_formula_column("goal"), *number_columns, "by seed", "outcome")
    for rung in rungs:
        table.add_row(
            rung["goal"],
            str(rung["rung"]),
            formatting.format_count(rung["steps"]),
            "" if rung["fitness"] is None else formatting.format_fitness(rung["fitness"]),
            " ".join(map(formatting.format_fitness, rung["by_seed"])),
            f"{rung['outcome']} in round {rung['round']}",
        )
    console.print("\nSearch scores, not results:", style="dim")
    tables.print_table(console, table)
