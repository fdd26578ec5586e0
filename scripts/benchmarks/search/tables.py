"""The benchmark's results as the Markdown tables of docs/search-benchmark.md."""

import statistics
from collections.abc import Mapping, Sequence

from evo.results.score import ConfidenceInterval, Score
from scripts.benchmarks.search.comparison import Comparison, collect_scores, compare_method
from scripts.benchmarks.search.methods import METHOD_GROUPS, METHODS
from scripts.benchmarks.search.records import Measurement
from scripts.benchmarks.search.task_loading import HELD_OUT_TASKS, load_task

COMPARISONS = [
    ("evo-quarter", "rivals"),
    ("evo", "rivals"),
    ("evo-half", "scaled-rivals"),
    ("evo", "scaled-rivals"),
]
"""Each is a method, and the group whose best member it is compared with."""

TaskScores = Mapping[str, Mapping[str, Score]]
"""Scores by task, then by method."""


def format_tables(measurements: Sequence[Measurement], tasks: Sequence[str]) -> str:
    scores = {task: collect_scores(measurements, task) for task in tasks}
    return f"{_format_score_table(scores)}\n\n{_format_comparison_table(scores)}"


def _format_score_table(scores: TaskScores) -> str:
    rows = []
    for method in METHODS:
        by_task = {task: scores[task][method] for task in scores if method in scores[task]}
        if by_task:
            run_counts = sorted({len(score.by_seed) for score in by_task.values()})
            cells = [_format_interval(by_task[task].interval) if task in by_task else "" for task in scores]
            rows.append([f"`{method}`", " or ".join(map(str, run_counts)), *cells])
    return _format_table(["Method", "Runs", *map(_format_task, scores)], rows)


def _format_comparison_table(scores: TaskScores) -> str:
    signs = {task: goal.sign for task in scores for goal in load_task(task).goals.values()}
    header, columns = ["Task"], [[*map(_format_task, scores), "**Median**"]]
    for method, group in COMPARISONS:
        comparisons = [
            compare_method(scores[task], signs[task], method, METHOD_GROUPS[group]) for task in scores
        ]
        if differences := [comparison.relative_difference for comparison in comparisons if comparison]:
            header.append(f"`{method}` against `{group}`")
            columns.append(
                [*map(_format_comparison, comparisons), f"**{statistics.median(differences):+.0%}**"]
            )
    return _format_table(header, list(zip(*columns, strict=True))) if len(columns) > 1 else ""


def _format_comparison(comparison: Comparison | None) -> str:
    if comparison is None:
        return "not run"
    interval = _format_interval(comparison.difference)
    text = f"{comparison.relative_difference:+.0%}: {interval} `{comparison.best_rival}`"
    return f"{text}, **clearly worse**" if comparison.is_clearly_worse else text


def _format_interval(interval: ConfidenceInterval) -> str:
    return f"{interval.mean:.1f} [{interval.low:.1f}, {interval.high:.1f}]"


def _format_task(task: str) -> str:
    return f"{task} (held out)" if task in HELD_OUT_TASKS else task


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
