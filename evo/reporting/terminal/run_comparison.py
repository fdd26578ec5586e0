"""The output of `evo compare`."""

import json
import textwrap

from rich.console import Console

from evo import formatting
from evo.reporting.terminal import tables
from evo.reporting.terminal.finals import format_comparisons
from evo.results.stored_run import Json

MAX_VALUE_LENGTH = 60
MAX_DIFF_LINES = 40
DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def print_run_comparison(comparison: Json) -> None:
    console, runs = tables.make_console(), comparison["runs"]
    _print_costs(console, runs)
    for name, outcomes in comparison["goals"].items():
        _print_goal(console, name, outcomes)
        present_paths = {outcome["run"] for outcome in outcomes}
        if absent_paths := [run["path"] for run in runs if run["path"] not in present_paths]:
            console.print(f"  Not a goal of {', '.join(absent_paths)}.", style="dim")
    _print_config_differences(console, runs, comparison["config_differences"])
    for run in runs:
        for path, diff in run["plugin_differences"].items():
            console.print(f"\n{path}, from {runs[0]['path']} (-) to {run['path']} (+):", style="bold")
            _print_diff(console, diff)


def _print_costs(console: Console, runs: list[Json]) -> None:
    headers = ["candidates", "jobs", "training steps", "CPU time", "wall time"]
    table = tables.make_table(
        tables.make_formula_column("run"), "status", *map(tables.make_number_column, headers)
    )
    for run in runs:
        cost = run["cost"]
        table.add_row(
            run["path"],
            run["status"],
            "" if run["candidate_count"] is None else f"{run['candidate_count']:,}",
            f"{cost['jobs']:,}",
            formatting.format_count(cost["train_steps"]),
            formatting.format_duration(cost["train_cpu_seconds"]),
            formatting.format_duration(cost["wall_seconds"]),
        )
    tables.print_table(console, table)


def _print_goal(console: Console, name: str, outcomes: list[Json]) -> None:
    reference = outcomes[0]
    console.print(f"\n{name}: {reference['direction'] or 'fitness'} {reference['fitness']}", style="bold")
    for outcome in outcomes:
        if mismatches := "; ".join(outcome["not_comparable"]):
            text = f"  {outcome['run']} is not comparable with {reference['run']}: {mismatches}."
            console.print(text, style="yellow")
    if any(outcome["scores"] for outcome in outcomes):
        _print_scores(console, outcomes)
    for outcome in outcomes:
        _print_verdicts(console, outcome, reference["run"])


def _print_scores(console: Console, outcomes: list[Json]) -> None:
    has_rewards = any(score["reward"] for outcome in outcomes for score in outcome["scores"])
    table = tables.make_table(
        tables.make_formula_column("run"),
        "",
        *map(tables.make_number_column, ["mean", "95% interval", "seeds"]),
        tables.make_formula_column("reward" * has_rewards),
    )
    for outcome in outcomes:
        for index, score in enumerate(outcome["scores"]):
            table.add_row(
                "" if index else outcome["run"],
                score["id"] + " (earlier)" * (score["role"] == "earlier survivor"),
                *_format_score_cells(score),
                formatting.format_reward(score) if score["reward"] else "",
                style="green" if score["role"] == "survivor" else None,
            )
    tables.print_table(console, table)


def _format_score_cells(score: Json) -> list[str]:
    if score["mean"] is None:
        return ["failed" if score["failure"] else "pending", "", ""]
    return [
        formatting.format_fitness(score["mean"]),
        formatting.format_bounds(score),
        str(len(score["by_seed"])),
    ]


def _print_verdicts(console: Console, outcome: Json, reference_path: str) -> None:
    prefix = f"  {outcome['run']}:"
    if leader := outcome["leader"]:
        reward = formatting.format_reward(leader)
        console.print(f"{prefix} the search is not over. {leader['id']} leads: {reward}")
    elif not outcome["scores"]:
        console.print(f"{prefix} no scores yet.")
    for score in outcome["scores"]:
        if score["versus"]:
            console.print(f"{prefix} {score['id']} is {format_comparisons(score['versus'])}.")
        if difference := score["versus_reference"]:
            preposition = "from" if difference["verdict"] == "not distinguishable" else "than"
            verdict = f"{difference['verdict']} {preposition} {difference['id']} of {reference_path}"
            interval = formatting.format_interval(difference)
            console.print(f"{prefix} {score['id']} is {verdict} (difference {interval}).", style="bold")


def _print_config_differences(console: Console, runs: list[Json], differences: Json) -> None:
    if not differences:
        console.print("\nThe configs have equal settings.", style="bold")
        return
    console.print("\nConfig differences:", style="bold")
    table = tables.make_table(*map(tables.make_formula_column, ["key", *(run["path"] for run in runs)]))
    for key, values in differences.items():
        table.add_row(key, *_wrap_texts([_format_value(value) for value in values]))
    tables.print_table(console, table)


def _format_value(value: object) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False).replace('"', "")


def _wrap_texts(texts: list[str]) -> list[str]:
    """Wrap long values instead of truncating them, which could hide the part that differs."""
    return [textwrap.fill(text, MAX_VALUE_LENGTH, max_lines=MAX_DIFF_LINES) for text in texts]


def _print_diff(console: Console, diff: str) -> None:
    lines = diff.splitlines()
    for line in lines[:MAX_DIFF_LINES]:
        console.print(f"  {line}", style=DIFF_STYLES.get(line[:1]), soft_wrap=True)
    if unlisted := lines[MAX_DIFF_LINES:]:
        console.print(f"  and {len(unlisted):,} more lines. --json has them all.", style="dim")
