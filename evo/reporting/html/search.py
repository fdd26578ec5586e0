"""The template context for the report of a search."""

from evo.analysis.verification.jobs import get_simulator_pair
from evo.analysis.verification.statistics import stored_verification
from evo.config.external import ExternalAlgorithm
from evo.reporting.html.analysis import build_analysis_context, list_uncovered_goals
from evo.reporting.html.parameters import build_parameter_data
from evo.reporting.html.replays import build_replays
from evo.reporting.html.rounding import round_for_json, round_series
from evo.reporting.html.text_formatting import build_conclusion, build_goal_conclusion
from evo.reporting.messages import extract_cause, list_displayed_metrics
from evo.results.candidate_status import list_rung_decisions
from evo.results.finals import label_finalists
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.search.finals import STANDARD_BASELINE
from workers.environments.interface import NO_OPPONENT
from workers.learners.function.settings import FunctionAlgorithm

FITNESS_DIGITS = 7
"""Enough significant digits for the table to sort candidates in the order of the search's ranking."""


def build_search_context(run: Run) -> Json:
    """Return the variables of `search.html`. `data` is embedded as JSON for the scripts."""
    summary = run.summary()
    goals = [_build_goal_context(name, goal) for name, goal in run.goals.items()]
    is_external = isinstance(run.config.learner, ExternalAlgorithm)
    pair = get_simulator_pair(run.config)
    verification = stored_verification(run)
    verified = (
        {name: goal["survivors"] for name, goal in verification["goals"].items()} if verification else {}
    )
    return {
        "summary": summary,
        "goals": goals,
        "settings": run.config.model_dump(mode="json"),
        "uses_simulator": pair is not None and pair.simulator == run.config.environment,
        "is_external": is_external,
        "has_weights": not (is_external or isinstance(run.config.learner, FunctionAlgorithm)),
        "verification": verification,
        "unverified_goals": list_uncovered_goals(run, verified),
        "label_finalists": label_finalists,
        **build_analysis_context(run),
        "data": {
            "goals": [_build_goal_data(run, name) for name in run.goals],
            "rungs": [rung.steps for rung in run.config.search.rungs],
            "rounds": run.population.round_count,
            "candidates": [_encode_candidate(run, candidate) for candidate in run.candidates],
            "parameters": build_parameter_data(run.config),
            "replays": [] if is_external else build_replays(run),
        },
    }


def _build_goal_context(name: str, goal: Json) -> Json:
    finalists = [
        {**score, "name": label, "role": "survivor", "conclusion": build_conclusion(score, goal["controls"])}
        for label, score in label_finalists(goal).items()
    ]
    survivor_count = len(goal["survivors"])
    baselines = [
        {**score, "name": name, "role": STANDARD_BASELINE if name == STANDARD_BASELINE else "baseline"}
        for name, score in goal["controls"].items()
    ]
    evaluated = [
        {
            **score,
            "name": score["id"],
            "role": "evaluated",
            "conclusion": build_conclusion(score, goal["controls"]),
        }
        for score in goal["evaluated"]
    ]
    rows = finalists + evaluated + baselines
    learners = [row for row in rows if row["reward"] and "curve" in row]
    has_standard = any(learner["role"] == STANDARD_BASELINE for learner in learners)
    return {
        **goal,
        "name": name,
        "opponents": [opponent for opponent in goal["opponents"] if opponent != NO_OPPONENT],
        "survivors": finalists[:survivor_count],
        "earlier_survivors": finalists[survivor_count:],
        "conclusion": build_goal_conclusion(goal),
        "evaluated": evaluated,
        "seed_counts": sorted({len(row["by_seed"]) for row in rows if row["mean"] is not None}),
        "rows": rows,
        "metric_names": list_displayed_metrics(goal),
        "curves": [
            {
                "name": learner["name"],
                "role": learner["role"],
                # `zero` is usually so far below the others that it would compress their curves.
                "hidden": has_standard and learner["role"] == "baseline",
                "points": learner["curve"],
            }
            for learner in learners
            if len(learner["curve"]) > 1
        ],
    }


def _build_goal_data(run: Run, name: str) -> Json:
    goal = run.goals[name]
    leaders = [goal["leader"]] if goal.get("leader") else []
    return {
        "name": name,
        "sign": run.config.goals[name].sign,
        "isSearchOver": "leader" not in goal,
        "best": [candidate["id"] for candidate in goal["survivors"] or leaders],
    }


def _encode_candidate(run: Run, summary: Json) -> list[object]:
    """Encode a candidate as nested lists, which `candidate.js` decodes. Keys would dominate the file size."""
    candidate = run.population.candidates[summary["id"]]
    rung_scores: dict[str, list[object]] = {goal: [] for goal in summary["wanted_by"]}
    for round_index, decision in list_rung_decisions(candidate):
        score = round_for_json(decision.fitness, FITNESS_DIGITS), round_series(decision.by_seed)
        rung_scores.setdefault(decision.goal, []).append(
            [decision.rung, *score, decision.outcome, round_index, extract_cause(decision.reason)]
        )
    by_goal = [rung_scores.get(goal) for goal in run.goals]
    return [
        candidate.id,
        candidate.reward,
        summary["hyperparameters"],
        candidate.parent,
        candidate.created_round,
        summary["state"],
        by_goal,
    ]
