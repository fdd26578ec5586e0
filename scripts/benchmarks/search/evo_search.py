"""evo's search, with its jobs run in this process and without finals."""

from evo.config.models import SearchConfig
from evo.config.sizing import apply_train_step_budget
from evo.plans import JobResult
from evo.search.plan import SearchPlan
from evo.spaces.candidate import CandidateSpec
from workers.jobs.interface import CHECKPOINT


def run_evo_search(config: SearchConfig) -> tuple[CandidateSpec, int]:
    """Return the first survivor of the config's only goal, and the training steps that the search spent."""
    config = apply_train_step_budget(config)
    plan, results, checkpoints, train_steps = SearchPlan(config, config.get_budgets()), {}, {}, 0
    while "survivors" not in (decision := plan.decide(results)):
        for job in plan.apply(decision).jobs:
            output = job.spec.run({CHECKPOINT: checkpoints[job.after]} if job.after else {})
            checkpoints[job.key] = output.files.get(CHECKPOINT)
            results[job.key] = JobResult(
                job.key, output.metrics, {}, output.failure, output.train_steps, output.cpu_seconds
            )
            train_steps += job.steps
    (survivor_ids,) = decision["survivors"].values()
    return plan.population.candidates[survivor_ids[0]].spec, train_steps
