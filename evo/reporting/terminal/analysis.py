"""The output of `evo analyze`."""

from rich.console import Console

from evo import formatting
from evo.analysis.non_inferiority import format_margin
from evo.reporting.messages import extract_cause
from evo.reporting.terminal import tables
from evo.results.run import Run
from evo.results.stored_run import Json
from workers.environments.interface import SELF

MAX_TIES = 10
COLUMN_GAP = 3
"""The number of spaces before each column of a table."""
NON_INFERIOR_VERDICTS = ("as good", "better")
TERM_LABELS = {
    "worse": "matters",
    "as good": "not needed",
    "better": "harms",
    "unclear": "unclear",
    "failed": "failed",
}
"""The label of a term, by the verdict on the reward without it."""

ABLATION_NOTE = (
    "Change: the difference from the survivor, paired by seed, with its 95% interval.\n"
    "As good, not needed: that interval rules out a loss beyond the allowance.\n"
    "Unclear: it is too wide to say."
)
SELF_PLAY_NOTE = (
    "\nEach column's player is the first agent, as in finals. The two sides may be unequal."
    f"\nA trained opponent comes from another seed; {SELF} is the player's own copy."
)


def print_analysis(run: Run, results: Json) -> None:
    console, ablation, cross_play = tables.make_console(), results["ablation"], results["cross_play"]
    goals = ablation or cross_play["goals"]
    for name in goals:
        goal = run.config.goals[name]
        console.print(f"{name}: {goal.direction} {goal.fitness}", style="bold")
        if not run.goals[name]["survivors"]:
            console.print("  No survivor: every candidate failed on this goal.")
        elif ablation:
            earlier_ids = {score["id"] for score in run.goals[name]["earlier_survivors"]}
            for survivor in ablation[name]:
                _print_ablation(console, survivor, is_earlier=survivor["id"] in earlier_ids)
            _print_ties(console, results["ties"][name])
        if cross_play and cross_play["goals"][name]:
            _print_matrix(console, cross_play["goals"][name], cross_play["opponents"])
        console.print()
    if ablation:
        console.print(ABLATION_NOTE, style="dim")
    if cross_play:
        episodes = formatting.format_quantity(cross_play["games"], "episode")
        note = f"Cross-play: mean ± 95% over {cross_play['seeds']} seeds, each of {episodes}."
        console.print(note + SELF_PLAY_NOTE * (SELF in cross_play["opponents"]), style="dim")


def label_term(term: Json) -> str:
    """Return what an ablation shows about one term. Stored ablations may lack `always_zero`."""
    return "always zero" if term.get("always_zero") else TERM_LABELS[term["verdict"]]


def _print_ablation(console: Console, survivor: Json, *, is_earlier: bool) -> None:
    console.print(
        f"\n  {survivor['id']}{' (earlier)' * is_earlier}  {formatting.format_reward(survivor)}",
        style="green",
    )
    if "failure" in survivor:
        console.print(f"  It failed when retrained: {extract_cause(survivor['failure'])}.", style="yellow")
        return
    console.print(
        f"  Scores {formatting.format_interval(survivor)} on "
        f"{survivor['seeds']} seeds.\n  {format_margin(survivor)}"
    )
    terms = survivor["terms"]
    rows = [(term["term"], term, label_term(term)) for term in terms]
    _print_changes(console, "without", "the term", rows)
    for term in terms:
        if "failure" in term:
            console.print(f"  Without {term['term']}: {extract_cause(term['failure'])}.", style="yellow")
        if term["hides_clock"]:
            console.print(f"  Without {term['term']} the learner also no longer observes the timestep.")
    _print_changes(
        console, "also tried", "", [(entry["reward"], entry, entry["verdict"]) for entry in survivor["tried"]]
    )
    _print_simplest(console, survivor)


def _print_simplest(console: Console, survivor: Json) -> None:
    simplest, more_seeds_hint = survivor["simplest"], "More seeds would narrow the intervals: raise --seeds."
    if simplest is None:
        unclear = any(term["verdict"] == "unclear" for term in survivor["terms"])
        console.print(f"\n  No simpler reward was found to do as well. {more_seeds_hint * unclear}".rstrip())
    elif simplest["verdict"] == "failed":
        cause = extract_cause(simplest["failure"])
        console.print(f"\n  The check of {simplest['reward']} failed: {cause}.", style="yellow")
    else:
        is_non_inferior = simplest["verdict"] in NON_INFERIOR_VERDICTS
        title = (
            "Simplest reward that does as well"
            if is_non_inferior
            else "Simplest candidate, not shown to do as well"
        )
        console.print(f"\n  {title}: {simplest['reward']}", style="green" if is_non_inferior else "yellow")
        simplest_mean, survivor_mean = (
            formatting.format_fitness(score["mean"]) for score in (simplest, simplest["survivor"])
        )
        console.print(
            f"  On {survivor['seeds']} new seeds it scores {simplest_mean} "
            f"and {survivor['id']} {survivor_mean}, "
            f"a change of {formatting.format_interval(simplest['difference'])}: {simplest['verdict']}."
        )
        if simplest["verdict"] == "unclear":
            console.print(f"  {more_seeds_hint}")


def _print_ties(console: Console, ties: Json) -> None:
    winner, tied, steps = ties["winner"], ties["tied"], formatting.format_count(ties["steps"])
    if not ties["compared"]:
        reason = (
            "the search used one seed"
            if ties["seeds"] == 1
            else f"no other candidate was scored on several seeds at {steps} steps"
        )
        console.print(f"\n  Ties with {winner} are unknown: {reason}.")
        return
    others = formatting.format_quantity(ties["compared"], "other")
    console.print(
        f"\n  Tied with {winner}: {len(tied)} of {others} scored at {steps} steps. "
        f"Shown as good: {sum(candidate['verdict'] in NON_INFERIOR_VERDICTS for candidate in tied)}.\n"
        f"  These are search scores on up to {ties['seeds']} seeds, not results."
    )
    if ties["unscored"]:
        console.print(f"  {format_margin(ties)}")
    rows = [
        (f"{candidate['id']:5} {formatting.format_reward(candidate)}", candidate, candidate["verdict"])
        for candidate in tied[:MAX_TIES]
    ]
    _print_changes(console, "", "", rows)
    if len(tied) > MAX_TIES:
        console.print(f"  --json lists the other {len(tied) - MAX_TIES}.")


def _print_changes(
    console: Console, first_header: str, last_header: str, rows: list[tuple[str, Json, str]]
) -> None:
    if not rows:
        return
    table = tables.make_table(
        tables.make_formula_column(first_header),
        *map(tables.make_number_column, ["mean", "change", "95% interval"]),
        tables.make_text_column(last_header),
    )
    for label, score, verdict in rows:
        numbers = ["", "", ""]
        if change := score.get("difference"):
            numbers = [
                formatting.format_fitness(score["mean"]),
                formatting.format_fitness(change["mean"]),
                formatting.format_bounds(change),
            ]
        table.add_row(label, *numbers, verdict)
    console.print()
    tables.print_table(console, table)


def _print_matrix(console: Console, matrix: Json, opponents: list[str]) -> None:
    """Print a row per opponent and a column per player, split into tables that fit the console width."""
    columns = [
        [name, *(_format_cell(row[opponent]) for opponent in opponents)] for name, row in matrix.items()
    ]
    width = COLUMN_GAP + max(len(cell) for column in columns for cell in column)
    columns_per_table = max(1, (console.width - COLUMN_GAP - max(map(len, opponents))) // width)
    for start in range(0, len(columns), columns_per_table):
        headers, *rows = zip(*columns[start : start + columns_per_table], strict=True)
        table = tables.make_table(
            tables.make_formula_column("against"), *map(tables.make_number_column, headers)
        )
        for opponent, cells in zip(opponents, rows, strict=True):
            table.add_row(opponent, *cells)
        console.print()
        tables.print_table(console, table)


def _format_cell(score: Json) -> str:
    if score["mean"] is None:
        return "undefined"
    return (
        f"{formatting.format_fitness(score['mean'])} ± "
        f"{formatting.format_fitness(score['high'] - score['mean'])}"
    )
