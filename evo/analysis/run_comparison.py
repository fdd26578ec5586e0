"""`evo.compare`: the results, costs and configs of several runs, side by side."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evo.analysis.config_differences import find_config_differences, find_plugin_differences
from evo.errors import InputError
from evo.results.loader import RunPath, ensure_run
from evo.results.run import Run
from evo.results.score import CONFIDENCE_LEVEL, PairedDifference
from evo.results.search_tables import list_finals_scores
from evo.results.stored_run import Json
from evo.results.study import Study
from workers.formulas.text import canonicalize_formula

STUDY_GOAL = "study"
"""The name under which the learners of studies are compared, since a study has no named goals."""

BUILT_IN_ENVIRONMENT = "pong"
"""The one environment that no plug-in can change. Even a Gymnasium id may be registered by one."""

ADDITIVE_KEYS = ("environment.features", "environment.metrics", "environment.info")
"""Settings in which a name that only one run defines cannot change the other run's fitness."""

UNDIRECTED_VERDICTS = {"better": "higher", "worse": "lower"}
SCORE_KEYS = (
    "id",
    "role",
    "reward",
    "hyperparameters",
    "mean",
    "low",
    "high",
    "by_seed",
    "failure",
    "versus",
)


class _Outcome(NamedTuple):
    """What one run measured for one goal."""

    run: Run | Study
    fitness: str
    direction: str | None
    """None for a study that does not say whether higher fitness is better."""
    evaluation: Json
    """The other settings that define what a score means, by config key."""
    scores: list[Json]
    leader: Json | None = None


def compare(*runs: RunPath) -> Json:
    """Return what `evo compare --json` prints for two or more searches, or two or more studies.

    Each goal's first run is its reference. This trains nothing and executes no plug-in.
    """
    if len(runs) < 2:
        raise InputError(f"Comparing needs two or more runs as separate arguments, but got {len(runs)}.")
    opened = [ensure_run(run) for run in runs]
    if len(paths := {type(run): run.location for run in opened}) > 1:
        raise InputError(
            f"{paths[Run]} is a reward search and {paths[Study]} is a feedback study. "
            "Compare searches with searches, or studies with studies."
        )
    outcomes = [
        _list_search_outcomes(run) if isinstance(run, Run) else _list_study_outcomes(run) for run in opened
    ]
    return {
        "runs": [
            {
                "path": run.location,
                "status": run.status,
                "candidate_count": len(run.population.candidates) if isinstance(run, Run) else None,
                "cost": run.cost,
                "plugin_differences": find_plugin_differences(opened[0].config, run.config),
            }
            for run in opened
        ],
        "goals": {
            goal: list(_compare_outcomes([by_goal[goal] for by_goal in outcomes if goal in by_goal]))
            for goal in _list_keys(outcomes)
        },
        "config_differences": find_config_differences([run.config for run in opened]),
    }


def _list_keys(mappings: Iterable[Json]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _list_search_outcomes(run: Run) -> dict[str, _Outcome]:
    return {
        name: _Outcome(
            run,
            goal["fitness"],
            goal["direction"],
            {"opponents": sorted(goal["opponents"]), "finals.game_steps": run.config.finals.game_steps},
            list_finals_scores({name: goal}),
            goal.get("leader"),
        )
        for name, goal in run.goals.items()
    }


def _list_study_outcomes(run: Study) -> dict[str, _Outcome]:
    study = run.config.study
    evaluation = study.model_dump(include={"opponent", "game_steps", "last_episodes"}) | {
        "result": run.result
    }
    scores = [
        {**learner, "id": label, "role": "learner", "by_seed": (learner[run.result] or {}).get("by_trial")}
        for label, learner in run.learners.items()
    ]
    settings = {f"study.{key}": value for key, value in evaluation.items()}
    return {STUDY_GOAL: _Outcome(run, study.fitness, study.get_direction(), settings, scores)}


def _compare_outcomes(outcomes: Sequence[_Outcome]) -> Iterator[Json]:
    reference = outcomes[0]
    for index, outcome in enumerate(outcomes):
        mismatches = list(_iterate_mismatches(reference, outcome))
        yield {
            "run": outcome.run.location,
            "fitness": outcome.fitness,
            "direction": outcome.direction,
            "not_comparable": mismatches,
            "leader": outcome.leader,
            "scores": [
                {key: score.get(key) for key in SCORE_KEYS}
                | {"versus_reference": _compare_score(reference, score) if index and not mismatches else None}
                for score in outcome.scores
            ],
        }


def _iterate_mismatches(reference: _Outcome, other: _Outcome) -> Iterator[str]:
    """Yield each reason why the scores of `other` do not measure what those of `reference` measure."""
    if canonicalize_formula(other.fitness) != canonicalize_formula(reference.fitness):
        yield f"the fitness is {other.fitness}, not {reference.fitness}"
    if other.direction != reference.direction:
        yield f"the direction is {other.direction}, not {reference.direction}"
    for key, value in other.evaluation.items():
        if value != reference.evaluation[key]:
            yield f"{key} is {value}, not {reference.evaluation[key]}"
    configs = reference.run.config, other.run.config
    environment_keys = [
        key
        for key, values in find_config_differences(configs).items()
        if key.startswith("environment.") and not _is_added_name(key, values)
    ]
    if "environment.name" in environment_keys:
        yield "the environment is another one"
    elif environment_keys:
        yield f"the environment differs in {', '.join(environment_keys)}"
    elif configs[0].environment.model_dump()["name"] != BUILT_IN_ENVIRONMENT and find_plugin_differences(
        *configs
    ):
        yield "the plug-in differs, and it may define the environment"


def _is_added_name(key: str, values: Sequence[object]) -> bool:
    """Return whether a difference is in a list of names, or in a definition that only one run has."""
    if key in ADDITIVE_KEYS:
        return all(isinstance(value, list) for value in values)
    return key.rpartition(".")[0] in ADDITIVE_KEYS and None in values


def _compare_score(reference: _Outcome, score: Json) -> Json | None:
    """Compare a survivor with the reference's first survivor, or a learner with that of the same label."""
    counterparts = (
        other
        for other in reference.scores
        if score["role"] == other["role"] == "survivor"
        or (score["role"] == "learner" and score["id"] == other["id"])
    )
    counterpart = next(counterparts, None)
    if counterpart is None or not (counterpart.get("by_seed") and score.get("by_seed")):
        return None
    difference = _compute_welch_interval(score["by_seed"], counterpart["by_seed"])
    verdict: str = difference.get_verdict(-1 if reference.direction == "minimize" else 1)
    if reference.direction is None:
        verdict = UNDIRECTED_VERDICTS.get(verdict, verdict)
    return {"id": counterpart["id"], **difference.to_json(), "verdict": verdict}


def _compute_welch_interval(first: Sequence[float], second: Sequence[float]) -> PairedDifference:
    """Return the interval of mean(first) - mean(second). Two runs need not share seeds, so it is unpaired."""
    # Deferred: importing SciPy would dominate the CLI's startup time.
    from scipy.special import stdtrit

    mean = statistics.fmean(first) - statistics.fmean(second)
    variances = [(statistics.variance(sample) / len(sample), len(sample)) for sample in (first, second)]
    if not (total := sum(variance for variance, _ in variances)):
        return PairedDifference(mean, mean, mean)
    degrees_of_freedom = 1 / sum((variance / total) ** 2 / (count - 1) for variance, count in variances)
    half_width = float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)) * math.sqrt(total)
    return PairedDifference(mean, mean - half_width, mean + half_width)
