"""Each goal's results, as `evo show` and `evo evaluate` print them."""

import textwrap
from collections.abc import Iterable

from rich.console import Console

from evo import formatting
from evo.reporting.messages import extract_cause, list_displayed_metrics
from evo.reporting.terminal import tables
from evo.results.finals import label_finalists
from evo.results.search_tables import list_finals_scores
from evo.results.stored_run import Json
from evo.search.finals import STANDARD_BASELINE, ZERO_BASELINE
from workers.environments.interface import NO_OPPONENT
from workers.jobs.baselines import BASELINES

MAX_METRICS_TABLE_WIDTH = 80


def print_goals(results: Json) -> None:
    """Print the `goals` of `results`, which also has the `budget` of `Run.summary`."""
    console = tables.make_console()
    for name, goal in results["goals"].items():
        print_goal(console, name, goal)
    print_legend(console, results)


def print_goal(console: Console, name: str, goal: Json) -> None:
    opponents = "" if goal["opponents"] == [NO_OPPONENT] else f" against {' and '.join(goal['opponents'])}"
    console.print(f"\n{name}: {goal['direction']} {goal['fitness']}{opponents}", style="bold")
    if diagnosis := goal["diagnosis"]:
        console.print(f"  {diagnosis['headline']}. Likely causes, and what to try:", style="bold red")
        _print_causes(console, diagnosis["causes"])
    if leader := goal.get("leader"):
        score = f"{formatting.format_fitness(leader['fitness'])} at rung {leader['rung']}"
        reward = formatting.format_reward(leader)
        console.print(f"  Leading: {leader['id']}, {reward} ({score}; a search score, not a result)")
    elif "leader" in goal:
        console.print("  No scores yet.")
    if (
        scores := label_finalists(goal)
        | {score["id"]: score for score in goal["evaluated"]}
        | goal["controls"]
    ):
        _print_finals(console, goal, scores)
    if not goal["survivors"] and "leader" not in goal:
        console.print("  No survivor: every candidate failed on this goal.")


def print_legend(console: Console, results: Json) -> None:
    budget, scores = results["budget"], list_finals_scores(results["goals"])
    if not scores:
        return
    seed_counts = _get_seed_counts(scores) or {budget["seeds"]}
    seed_range = " to ".join(map(str, sorted({min(seed_counts), max(seed_counts)})))
    steps = formatting.format_count(budget["train_steps"])
    lines = [
        f"Finals: {seed_range} fresh seeds, each trained for {steps} "
        f"steps, then {formatting.format_quantity(budget['games'], 'episode')} per opponent."
    ]
    if budget["max_seeds"] > budget["seeds"]:
        lines.append(
            f"Verdicts: a sequential test on shared seeds, from {budget['seeds']} "
            f"up to {budget['max_seeds']} while one is open."
        )
    setback = " Setback: maximum drawdown of the learning curve." * (budget["checkpoints"] > 1)
    lines.append(f"Spread: standard deviation over seeds.{setback}")
    lines.append(f"Capped: episodes truncated by the evaluation at {budget['game_steps']:,} steps.")
    if any(score.get("truncated") for score in scores):
        lines.append("Time limit: episodes that the environment itself truncated.")
    console.print("\n".join(["", *lines]), style="dim")


def _get_seed_counts(scores: Iterable[Json]) -> set[int]:
    return {len(score["by_seed"]) for score in scores if "by_seed" in score}


def _print_causes(console: Console, causes: list[Json]) -> None:
    for cause in causes:
        for prefix, text in [("  - ", cause["evidence"]), ("    ", cause["advice"])]:
            lines = textwrap.wrap(text, console.width - len(prefix), break_on_hyphens=False)
            console.print(prefix + "\n    ".join(lines))
    console.print()


def _print_finals(console: Console, goal: Json, scores: Json) -> None:
    styles = dict.fromkeys(scores) | {survivor["id"]: "green" for survivor in goal["survivors"]}
    label_width = max(len(STANDARD_BASELINE), *map(len, scores))
    for name, score in scores.items():
        if "id" in score or name == STANDARD_BASELINE:
            source = f" (as {score['hyperparameters_from']})" if score.get("hyperparameters_from") else ""
            console.print(
                f"  {name:{label_width}}  {formatting.format_reward(score)}{source}", style=styles[name]
            )
    opponents = goal["opponents"] if len(goal["opponents"]) > 1 else []
    held_out = [f"{name} (held out)" for name in goal["held_out"]]
    has_curves = any(len(score.get("curve", ())) > 1 for score in scores.values())
    headers = ["mean", "95% interval", "spread", *["setback"] * has_curves, *opponents, *held_out, "capped"]
    has_truncations = any(score.get("truncated") for score in scores.values())
    has_unequal_seeds = len(_get_seed_counts(scores.values())) > 1
    headers = ["seeds"] * has_unequal_seeds + headers + ["time limit"] * has_truncations
    table = tables.make_table("", *map(tables.make_number_column, headers))
    for name, score in scores.items():
        cells = _format_cells(score, opponents + goal["held_out"], has_curves=has_curves)
        if has_truncations and score.get("truncated") is not None:
            cells.append(f"{score['truncated']:.0%}")
        if has_unequal_seeds:
            cells.insert(0, str(len(score.get("by_seed", ())) or ""))
        table.add_row(name, *cells, style=styles[name])
    tables.print_table(console, table)
    _print_metrics(console, scores, styles, list_displayed_metrics(goal))
    for name, score in scores.items():
        if "failure" in score:
            console.print(f"  {name} failed: {extract_cause(score['failure'])}.", style="yellow")
        elif score.get("versus"):
            _print_comparisons(console, name, score["versus"])


def _print_comparisons(console: Console, name: str, comparisons: Json) -> None:
    """Print every verdict, and the differences from the other rewards: `standard` and any survivors."""
    console.print(f"  {name} is {format_comparisons(comparisons)}.")
    for other, difference in comparisons.items():
        if other not in (ZERO_BASELINE, *BASELINES):
            interval = formatting.format_interval(difference)
            console.print(f"    minus {other}: {interval} on {difference['seed_count']} seeds", style="dim")


def _print_metrics(console: Console, scores: Json, styles: Json, metric_names: list[str]) -> None:
    means = {label: score["metrics"] for label, score in scores.items() if "metrics" in score}
    if not (means and metric_names):
        return
    columns = {
        name: [formatting.format_fitness(metrics[name]) for metrics in means.values()]
        for name in metric_names
    }
    console.print("\n  Metrics in the fitness, mean per episode:", style="dim")
    for headers in tables.split_columns(list(means), columns, min(console.width, MAX_METRICS_TABLE_WIDTH)):
        table = tables.make_table("", *map(tables.make_number_column, headers))
        for index, label in enumerate(means):
            table.add_row(label, *(columns[name][index] for name in headers), style=styles[label])
        tables.print_table(console, table)
        console.print()


def format_comparisons(comparisons: Json) -> str:
    phrases = {
        "worse": "worse than",
        "not distinguishable": "not distinguishable from",
        "better": "better than",
    }
    groups = {
        phrase: [name for name, comparison in comparisons.items() if comparison["verdict"] == verdict]
        for verdict, phrase in phrases.items()
    }
    return "; ".join(f"{phrase} {', '.join(names)}" for phrase, names in groups.items() if names)


def _format_cells(score: Json, opponents: list[str], *, has_curves: bool) -> list[str]:
    if score["mean"] is None:
        return ["failed" if "failure" in score else "pending"]
    opponent_scores = score["opponents"]
    setback = formatting.format_fitness(score["stability"]["setback"]) if len(score["curve"]) > 1 else ""
    return [
        formatting.format_fitness(score["mean"]),
        formatting.format_bounds(score),
        formatting.format_fitness(score["stability"]["spread"]),
        *[setback] * has_curves,
        *(
            formatting.format_fitness(opponent_scores[name]["mean"])
            if name in opponent_scores
            else "undefined"
            for name in opponents
        ),
        f"{score['capped']:.0%}",
    ]
