"""A synthetic search problem: each metric is linear in the reward's weights, plus seeded noise."""

from random import Random

from evo.config.loading import load_search_config
from evo.config.sizing import apply_train_step_budget
from evo.execution.job_graph import JobGraph
from evo.plans import JobResult
from evo.search.plan import SearchPlan
from workers.formulas.parsing import parse
from workers.jobs.training import Train

RULES = ["won", "lost", "hit", "moved", "distance"]
SETTINGS = {
    "goals": {
        "win": {"fitness": "margin", "opponents": ["robot"], "standard": "won"},
        "lose": {"fitness": "margin", "direction": "minimize", "opponents": ["robot"]},
        "cooperate": {"fitness": "hits", "opponents": ["self"]},
    },
    "space": {"name": "rules", "weights": dict.fromkeys(RULES, (-1, 0, 1))},
    "search": {"population": 9, "mutations": 36, "rungs": [100, 300, 900], "job_steps": 400},
    "finals": {"max_seeds": 5},
}
LEAGUE_OVERRIDES = {"goals.win.training": ["robot", "league"], "search.inherit": 0.5}
COEFFICIENTS = {"margin": [5, -4, 3, 2, 1], "hits": [-1, -2, 5, -4, 3]}
BEST_REWARDS = {
    "win": "distance + hit + moved + won - lost",
    "lose": "lost - distance - hit - moved - won",
    "cooperate": "distance + hit - lost - moved - won",
}


def simulate_metrics(reward, opponents, noise_seed):
    weights = {term[0]: weight for weight, term in parse(reward).terms}
    metrics = {
        metric: sum(weights.get(rule, 0) * value for rule, value in zip(RULES, coefficients, strict=True))
        + Random(noise_seed).uniform(-0.4, 0.4)
        for metric, coefficients in COEFFICIENTS.items()
    }
    return dict.fromkeys(opponents, metrics)


def simulate_job(job):
    spec = job.spec
    if not isinstance(spec, Train):
        return JobResult(job.key, simulate_metrics("0", spec.evaluation.opponents, job.key), {}, None, 0, 0)
    metrics = simulate_metrics(spec.reward, spec.evaluation.opponents if spec.evaluation else (), job.key)
    return JobResult(job.key, metrics, {name: f"{job.key} {name}" for name in spec.files}, None, job.steps, 0)


def make_failed_result(job, reason):
    return JobResult(job.key, {}, {}, reason, 0, 0)


class SimulatedSearch:
    """Runs a `SearchPlan` with up to `workers` concurrent jobs, which finish in random order."""

    def __init__(
        self, overrides=(), *, workers=1, order_seed=0, run_job=simulate_job, config=None, budgets=None
    ):
        self.config = config or apply_train_step_budget(load_search_config(SETTINGS, dict(overrides)))
        plan = SearchPlan(self.config, budgets or self.config.get_budgets())
        self.population, self.decisions, self.jobs, self.peak_checkpoint_count = plan.population, [], {}, 0
        results, running, random = {}, [], Random(order_seed)
        self.graph = graph = JobGraph(results)
        while True:
            while (decision := plan.decide(results)) is not None:
                self.decisions.append(decision)
                graph.add(plan.apply(decision))
            while len(running) < workers and (job := graph.pop_ready_job()):
                assert job.key not in self.jobs
                assert job.after is None or graph.get_input_checkpoint(job)
                assert all(name in results[key].files for key, name in job.inputs.values())
                self.jobs[job.key] = job
                running.append(job)
            if not running:
                break
            job = running.pop(random.randrange(len(running)))
            results[job.key] = run_job(job)
            graph.mark_completed(job)
            while upstream_failure := graph.pop_upstream_failed_job():
                job, reason = upstream_failure
                results[job.key] = make_failed_result(job, reason)
                graph.mark_completed(job)
            self.peak_checkpoint_count = max(
                self.peak_checkpoint_count, len(graph.get_referenced_checkpoints())
            )

    def list_survivor_rewards(self, goal):
        return [self.population.candidates[id].reward for id in self.population.finals[-1].survivors[goal]]

    def list_training_jobs(self, stage):
        return [job for key, job in self.jobs.items() if key.startswith(stage) and job.steps]
