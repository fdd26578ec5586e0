"""The tables of a search, for CSV and pandas."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from evo.config.models import SearchConfig
from evo.results.candidate_status import list_rung_decisions
from evo.results.finals import spec_to_json
from evo.results.score import INTERVAL_KEYS
from evo.results.stored_run import Json
from evo.results.tables import Table
from evo.search.population import Population

SCORE_COLUMNS = ("stage", "goal", "id", "reward", "parent", "steps", "fitness", "low", "high", "outcome")
FINALS_COLUMNS = ("goal", "id", "role", "reward")


def build_search_tables(
    config: SearchConfig, population: Population, goals: Mapping[str, Json], candidates: Iterable[Json]
) -> dict[str, Table]:
    finals = list_finals_scores(goals)
    score_rows = chain(
        _iterate_finals_rows(config, population, finals), _iterate_rung_rows(config, population)
    )
    candidate_rows = ({**row, "wanted_by": ", ".join(row["wanted_by"])} for row in candidates)
    search_rows = _iterate_seed_rows(_iterate_rung_rows(config, population))
    curve_rows = ({**score, **point} for score in finals for point in score.get("curve", ()))
    tables = {
        "scores": Table(SCORE_COLUMNS, score_rows),
        "candidates": Table(("id", "reward", "parent", "round", "state", "wanted_by"), candidate_rows),
        "search": Table(("goal", "id", "reward", "steps", "seed", "fitness"), search_rows),
        "finals": Table((*FINALS_COLUMNS, "seed", "fitness"), _iterate_seed_rows(finals)),
        "curves": Table((*FINALS_COLUMNS, "steps", *INTERVAL_KEYS), curve_rows),
        "metrics": Table((*FINALS_COLUMNS, "opponent", "metric", "mean"), _iterate_metric_rows(finals)),
    }
    if any(candidate.spec.hyperparameters for candidate in population.candidates.values()):
        return {name: _add_hyperparameters_column(table) for name, table in tables.items()}
    return tables


def list_finals_scores(goals: Mapping[str, Json]) -> list[Json]:
    """Return every finals score in `Run.goals`, with its goal and role."""
    scores = []
    for name, goal in goals.items():
        scores += [{**score, "goal": name, "role": "survivor"} for score in goal["survivors"]]
        scores += [{**score, "goal": name, "role": "earlier survivor"} for score in goal["earlier_survivors"]]
        scores += [{**score, "goal": name, "role": "evaluated"} for score in goal["evaluated"]]
        scores += [
            {**score, "goal": name, "role": "control", "id": id} for id, score in goal["controls"].items()
        ]
    return scores


def _add_hyperparameters_column(table: Table) -> Table:
    rows = ({**row, "hyperparameters": json.dumps(row["hyperparameters"])} for row in table.rows)
    return Table((*table.columns, "hyperparameters"), rows)


def _iterate_finals_rows(
    config: SearchConfig, population: Population, finals: Iterable[Json]
) -> Iterator[Json]:
    for score in finals:
        yield {
            **score,
            "stage": "finals",
            "parent": candidate.parent if (candidate := population.candidates.get(score["id"])) else None,
            "steps": config.search.total_timesteps if score["reward"] else 0,
            "fitness": score["mean"],
            "outcome": score["role"],
        }


def _iterate_rung_rows(config: SearchConfig, population: Population) -> Iterator[Json]:
    for candidate in population.candidates.values():
        for _, decision in list_rung_decisions(candidate):
            yield {
                "stage": "search",
                "goal": decision.goal,
                "id": candidate.id,
                **spec_to_json(candidate.spec),
                "parent": candidate.parent,
                "steps": config.search.rungs[decision.rung].steps,
                "fitness": decision.fitness,
                "low": None,
                "high": None,
                "outcome": decision.outcome,
                "by_seed": decision.by_seed,
            }


def _iterate_seed_rows(scores: Iterable[Json]) -> Iterator[Json]:
    for score in scores:
        by_seed = score.get("by_seed", ())
        for seed, fitness in zip(score.get("seeds", range(len(by_seed))), by_seed, strict=True):
            yield {**score, "seed": seed, "fitness": fitness}


def _iterate_metric_rows(finals: Iterable[Json]) -> Iterator[Json]:
    for score in finals:
        for opponent, opponent_score in score.get("opponents", {}).items():
            for metric, mean in opponent_score["metrics"].items():
                yield {**score, "opponent": opponent, "metric": metric, "mean": mean}
