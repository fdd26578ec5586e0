"""The output of `evo show` for a study."""

from evo import formatting
from evo.reporting.messages import extract_cause
from evo.reporting.terminal import tables
from evo.reporting.terminal.search import print_resume_hint, print_warnings
from evo.results.stored_run import Json
from evo.results.study import Study
from workers.feedback.episode_statistics import EVALUATION, TRAINING


def print_study(study: Study, learner_label: str | None = None) -> None:
    console, summary = tables.make_console(), study.summary()
    settings = summary["study"]
    learners = study.learners if learner_label is None else {learner_label: study.learner(learner_label)}
    console.print(
        f"{study.location}: {study.status}. {settings['trials']} trials of {settings['steps']:,} steps "
        f"for each learner, {formatting.format_duration(summary['cost']['wall_seconds'])}.",
        style="bold",
    )
    print_warnings(console, summary)
    measure_labels = {
        TRAINING: f"last {formatting.format_quantity(settings['last_episodes'], 'episode')}",
        EVALUATION: formatting.format_quantity(settings["games"], "evaluation episode"),
    }
    for teacher in dict.fromkeys(learner["trainer"] for learner in learners.values()):
        console.print(
            f"\n{settings['fitness']} over the {measure_labels[study.result]}. Trainer {teacher}",
            style="bold",
        )
        group = {label: learner for label, learner in learners.items() if learner["trainer"] == teacher}
        rows = {label: _format_cells(learner, summary, measure_labels) for label, learner in group.items()}
        headers = [
            header for header in next(iter(rows.values())) if any(row[header] for row in rows.values())
        ]
        table = tables.make_table("", *map(tables.make_number_column, headers))
        for label, row in rows.items():
            table.add_row(label, *(row[header] for header in headers))
        tables.print_table(console, table)
        for label, learner in group.items():
            if "failure" in learner:
                console.print(f"  {label} failed: {extract_cause(learner['failure'])}.", style="yellow")
    sources: dict[str, list[str]] = {}
    for published in summary["published"]:
        sources.setdefault(published["source"], []).append(
            f"{published['learner'] or ''} {published['fitness']:g}".strip()
        )
    if sources:
        console.print("\nPublished", style="bold")
    for source, values in sources.items():
        console.print(f"  {source}: {', '.join(values)}")
    print_resume_hint(console, study)


def _format_cells(learner: Json, summary: Json, measure_labels: dict[str, str]) -> dict[str, str]:
    other_measure = next(measure for measure in measure_labels if measure != summary["study"]["result"])
    has_score, evaluation = learner["mean"] is not None, learner[EVALUATION]
    placeholder = "failed" if "failure" in learner else f"pending at step {learner['steps']:,}"
    return {
        "mean": formatting.format_fitness(learner["mean"]) if has_score else placeholder,
        "95% interval": formatting.format_bounds(learner) if has_score else "",
        measure_labels[other_measure]: formatting.format_fitness(learner[other_measure]["mean"])
        if learner[other_measure]
        else "",
        "evaluations terminated": f"{evaluation['metrics']['terminated']:.0%}"
        if evaluation and "terminated" in evaluation["metrics"]
        else "",
        "capped": f"{evaluation['metrics']['capped']:.0%}"
        if evaluation and evaluation["metrics"]["capped"]
        else "",
        "feedbacks": f"{learner['feedbacks']:,.0f}" if learner["steps"] else "",
    }
