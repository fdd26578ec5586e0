"""The optimizers that evo is compared with. Each runs until its objective raises `BudgetExhaustedError`.

Their packages are in the `peers` extra, and are imported on use, so that evo's part runs without them.
"""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from evo.spaces.candidate import CandidateSpec
from scripts.benchmarks.search.objective import BudgetedObjective, BudgetExhaustedError

REDUCTION_FACTOR = 3
STARTUP_TRIALS = 10
CMA_POPULATION, CMA_SIGMA = 9, 0.25


def run_halving(objective: BudgetedObjective, points: Sequence[np.ndarray]) -> list[int]:
    """Run one bracket of successive halving, and return the indices of `points`, best first."""
    ranking, active_count = list(range(len(points))), len(points)
    for rung in range(len(objective.rung_steps)):
        scores = {index: objective.evaluate_point(points[index], rung) for index in ranking[:active_count]}
        ranking[:active_count] = sorted(scores, key=scores.get, reverse=True)
        active_count = max(active_count // REDUCTION_FACTOR, 1)
    return ranking


def run_random_halving(objective: BudgetedObjective, seed: int) -> None:
    """Run the largest single bracket that the budget covers."""
    added_steps = [stop - start for start, stop in pairwise([0, *objective.rung_steps])]
    steps_per_point = sum(steps / REDUCTION_FACTOR**rung for rung, steps in enumerate(added_steps))
    shape = (int(objective.max_train_steps / steps_per_point), objective.dimension_count)
    run_halving(objective, np.random.default_rng(seed).random(shape))


def run_cma_es(objective: BudgetedObjective, seed: int) -> None:
    """CMA-ES uses only ranks, so a bracket of halving ranks each generation, at a quarter of the steps."""
    from cmaes import CMA

    size = objective.dimension_count
    bounds = np.tile([0.0, 1.0], (size, 1))
    optimizer = CMA(np.full(size, 0.5), CMA_SIGMA, bounds, seed=seed, population_size=CMA_POPULATION)
    while True:
        points = [optimizer.ask() for _ in range(CMA_POPULATION)]
        optimizer.tell([(points[index], rank) for rank, index in enumerate(run_halving(objective, points))])


def run_optuna_gp(objective: BudgetedObjective, seed: int) -> None:
    """`GPSampler` models completed trials only, so every trial is a full training."""
    import optuna
    import torch

    torch.set_num_threads(1)
    sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    _run_study(objective, [len(objective.rung_steps) - 1], sampler, optuna.pruners.NopPruner())


def run_optuna_tpe(objective: BudgetedObjective, seed: int) -> None:
    import optuna

    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=True)
    pruner = optuna.pruners.SuccessiveHalvingPruner(objective.rung_steps[0], REDUCTION_FACTOR)
    _run_study(objective, range(len(objective.rung_steps)), sampler, pruner)


def _run_study(objective: BudgetedObjective, rungs: Sequence[int], sampler: object, pruner: object) -> None:
    import optuna

    def run_trial(trial: optuna.Trial) -> float:
        point = [trial.suggest_float(f"x{index}", 0, 1) for index in range(objective.dimension_count)]
        for rung in rungs[:-1]:
            trial.report(objective.evaluate_point(point, rung), objective.rung_steps[rung])
            if trial.should_prune():
                raise optuna.TrialPruned
        return objective.evaluate_point(point, rungs[-1])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner).optimize(run_trial)


def run_dehb(objective: BudgetedObjective, seed: int) -> None:
    from dehb import DEHB

    with tempfile.TemporaryDirectory() as log_directory:
        optimizer = DEHB(
            dimensions=objective.dimension_count,
            min_fidelity=objective.rung_steps[0],
            max_fidelity=objective.rung_steps[-1],
            eta=REDUCTION_FACTOR,
            seed=seed,
            n_workers=1,
            save_freq="end",
            output_path=log_directory,
        )
        while True:
            job = optimizer.ask()
            score = objective.evaluate_point(
                job["config"], objective.rung_steps.index(round(job["fidelity"]))
            )
            optimizer.tell(job, {"fitness": -score, "cost": job["fidelity"]})


RIVALS = {
    "random-halving": run_random_halving,
    "tpe": run_optuna_tpe,
    "gp": run_optuna_gp,
    "cma-es": run_cma_es,
    "dehb": run_dehb,
}


def run_rival(name: str, objective: BudgetedObjective, seed: int) -> CandidateSpec:
    with suppress(BudgetExhaustedError):
        RIVALS[name](objective, seed)
    return objective.get_incumbent()
