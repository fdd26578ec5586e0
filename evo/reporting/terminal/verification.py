"""The output of `evo verify`."""

from evo import formatting
from evo.reporting.terminal import tables
from evo.results.finals import label_finalists
from evo.results.run import Run
from evo.results.stored_run import Json


def print_verification(run: Run, verification: Json) -> None:
    console = tables.make_console()
    for name, goal_summary in verification["goals"].items():
        goal = run.config.goals[name]
        console.print(
            f"{name}: {goal.direction} {goal.fitness} against {' and '.join(goal.opponents)}", style="bold"
        )
        headers = ["simulator", "95% interval", "Atari", "95% interval", "difference", "capped", "agree"]
        table = tables.make_table("", *map(tables.make_number_column, headers))
        for label, survivor in label_finalists(goal_summary).items():
            table.add_row(
                label, *_format_comparison_cells(survivor), style="green" if survivor["agree"] else "yellow"
            )
            for opponent, scores in survivor["opponents"].items() if len(survivor["opponents"]) > 1 else ():
                table.add_row(
                    f" {opponent}{' (held out)' * (opponent in goal.held_out)}",
                    *_format_comparison_cells(scores),
                )
        tables.print_table(console, table)
        console.print()
    budget = verification["budget"]
    episode_count = min(goal_summary["games"] for goal_summary in verification["goals"].values())
    console.print(
        "Atari: ALE/Pong-v5 against the robot, PettingZoo's pong_v3 against the rest.\n"
        f"Episodes per opponent: {episode_count:,} on Atari, {budget['twin_games']:,} on the simulator, "
        f"divided among the policies of {budget['seeds']} seeds.\n"
        "Difference: Atari minus simulator.\n"
        f"Capped: Atari episodes truncated at {budget['game_steps']:,} steps, the limit on both here.\n"
        "Agree: the two intervals overlap.",
        style="dim",
    )


def _format_comparison_cells(scores: Json) -> list[str]:
    difference = scores["difference"]
    half_width = difference and formatting.format_fitness(difference["high"] - difference["mean"])
    return [
        *_format_score_cells(scores["twin"]),
        *_format_score_cells(scores["atari"]),
        f"{formatting.format_fitness(difference['mean'])} \N{PLUS-MINUS SIGN} {half_width}"
        if difference
        else "",
        f"{scores['atari']['capped']:.0%}",
        {True: "yes", False: "NO", None: ""}[scores["agree"]],
    ]


def _format_score_cells(score: Json) -> list[str]:
    if score["mean"] is None:
        return ["undefined", ""]
    return [formatting.format_fitness(score["mean"]), formatting.format_bounds(score)]
