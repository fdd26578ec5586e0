"""One measurement: a method picks a candidate for a task, which is then retrained on fresh seeds."""

import time

from evo.config.models import SearchConfig
from evo.spaces.candidate import CandidateSpec
from scripts.benchmarks.search.evo_search import run_evo_search
from scripts.benchmarks.search.objective import BudgetedObjective
from scripts.benchmarks.search.records import Measurement, MeasurementKey
from scripts.benchmarks.search.rivals import RIVALS, run_rival
from scripts.benchmarks.search.task_loading import load_task, read_scaled_ranges
from scripts.training import Trainer

JUDGING_SEED_COUNT = 6

SCALED_RIVALS = {f"scaled-{name}": name for name in RIVALS}
EVO_BUDGET_DIVISORS = {"evo-quarter": 4, "evo-half": 2, "evo": 1}
METHOD_GROUPS = {
    "references": ["zero", "standard"],
    "rivals": list(RIVALS),
    "scaled-rivals": list(SCALED_RIVALS),
    "evo-all": list(EVO_BUDGET_DIVISORS),
}
METHODS = [method for group in METHOD_GROUPS.values() for method in group]


def measure_method(key: MeasurementKey) -> Measurement:
    config, start_seconds = load_task(key.task, key.scale, {"seed": key.run}), time.process_time()
    spec, train_steps = _pick_candidate(key, config)
    cpu_seconds = round(time.process_time() - start_seconds, 1)
    (goal,) = config.goals.values()
    # Every method of a run is judged on the same seeds, which no search trains on.
    trainer = Trainer(config, goal, stage="judging")
    fitnesses = [round(trainer.measure_fitness(spec, index), 3) for index in range(JUDGING_SEED_COUNT)]
    return Measurement(key, spec.key, train_steps, cpu_seconds, fitnesses)


def _pick_candidate(key: MeasurementKey, config: SearchConfig) -> tuple[CandidateSpec, int]:
    """Return the method's candidate, and the training steps that it spent."""
    ((goal_name, goal),) = config.goals.items()
    if key.method in METHOD_GROUPS["references"]:
        return CandidateSpec(goal.standard if key.method == "standard" else "0"), 0
    max_train_steps, overrides = key.budget * config.search.total_timesteps, {"seed": key.run}
    if key.method in EVO_BUDGET_DIVISORS:
        overrides["search.max_train_steps"] = max_train_steps // EVO_BUDGET_DIVISORS[key.method]
        # No rival is given the standard reward, and evo would spend steps on tuning it as a baseline.
        overrides[f"goals.{goal_name}.standard"] = None
        return run_evo_search(load_task(key.task, key.scale, overrides))
    if key.method in SCALED_RIVALS:
        overrides |= read_scaled_ranges(key.task)
    objective = BudgetedObjective(load_task(key.task, key.scale, overrides), max_train_steps)
    return run_rival(SCALED_RIVALS.get(key.method, key.method), objective, key.run), objective.train_steps
