"""The finals of a search plan: its jobs, and the decisions that add seeds while a verdict is open."""

from collections.abc import Iterable, Mapping
from itertools import product

from evo.config.models import SearchConfig
from evo.plans import Decision, Job, JobResult
from evo.search.decisions import FinalsDecision
from evo.search.finals import EvaluationTarget, build_target_jobs, list_goal_baselines, list_survivors
from evo.search.league import League
from evo.search.population import Population
from evo.search.selection import compute_fitness_by_seed
from evo.search.sequential import SequentialTest
from evo.search.training_runs import TrainingRunKey

SEED_COUNTS_KEY = "finals_seeds"
"""The only key of a decision that adds seeds. It holds new seed counts, by goal and then by target name."""


def is_seed_decision(decision: Decision) -> bool:
    return SEED_COUNTS_KEY in decision


class FinalsPlan:
    """Each decision waits for every finals job, so that none depends on the order of their results."""

    def __init__(self, config: SearchConfig, population: Population) -> None:
        self._config, self._population = config, population
        self._test = SequentialTest(config.finals.seeds, config.finals.seed_limit)
        self.league = League(config)
        """The league that every learner of the newest seed set trains against."""
        self.is_open = False
        """Whether the latest finals may still add seeds. The search of an extension waits until then."""
        self._seed_counts: dict[TrainingRunKey, int] = {}
        """The seeds submitted so far. Targets with equal training runs share them, across goals too."""
        self._awaited_keys: list[str] = []
        self._open_goals: list[str] = []

    def start(self, decision: FinalsDecision, search_league: League) -> list[Job]:
        """Return the jobs of `decision` that no earlier finals submitted. The population has applied it.

        The search never reads finals, so their seeds stay unbiased for the survivors of an extension.
        The league is frozen with the seed set, so that reused and new learners stay comparable.
        """
        if not decision.reuses_seeds:
            self.league = search_league.copy()
        finals = self._config.finals
        self.is_open, self._open_goals = finals.seed_limit > finals.seeds, []
        return self._submit_seeds(
            (target, finals.seeds) for goal in self._config.goals for target in self._list_targets(goal)
        )

    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        """Return a decision that adds seeds. None means that a result is missing, or else ends `is_open`."""
        while self._awaited_keys and self._awaited_keys[-1] in results:
            self._awaited_keys.pop()
        if self._awaited_keys:
            return None
        seed_counts = {
            goal: counts for goal in self._config.goals if (counts := self._choose_seed_counts(goal, results))
        }
        self.is_open = bool(seed_counts)
        return {SEED_COUNTS_KEY: seed_counts} if seed_counts else None

    def add_seeds(self, decision: Decision) -> list[Job]:
        """Apply a decision of `decide`, and return its jobs."""
        seed_counts = decision[SEED_COUNTS_KEY]
        self._open_goals = list(seed_counts)
        return self._submit_seeds(
            (target, counts[target.name])
            for goal, counts in seed_counts.items()
            for target in self._list_targets(goal)
            if target.name in counts
        )

    def format_status(self) -> str:
        finals = self._config.finals
        if finals.seed_limit == finals.seeds:
            return "finals"
        if not self._open_goals:
            return f"finals: {finals.seeds} to {finals.seed_limit} seeds"
        return (
            f"finals: {max(self._seed_counts.values())} of at most {finals.seed_limit} seeds, "
            f"for {' and '.join(self._open_goals)}"
        )

    def _list_targets(self, goal: str) -> list[EvaluationTarget]:
        config, population = self._config, self._population
        return list_survivors(config, population, goal) + list_goal_baselines(config, population, goal)

    def _submit_seeds(self, requests: Iterable[tuple[EvaluationTarget, int]]) -> list[Job]:
        """Return the jobs that bring each target to its requested seed count."""
        jobs: list[Job] = []
        for target, seed_count in requests:
            for seed in range(self._seed_counts.get(target.training_run, 0), seed_count):
                jobs += build_target_jobs(self._config, target, seed, self.league)
                self._seed_counts[target.training_run] = seed + 1
        self._awaited_keys += [job.key for job in jobs]
        return jobs

    def _choose_seed_counts(self, goal: str, results: Mapping[str, JobResult]) -> dict[str, int]:
        """Return the new seed count of each target of `goal` that an open comparison needs, by name."""
        survivors = list_survivors(self._config, self._population, goal)
        baselines = list_goal_baselines(self._config, self._population, goal)
        seed_counts: dict[str, int] = {}
        for pair in product(survivors, baselines):
            survivor, baseline = (self._compute_fitnesses(goal, target, results) for target in pair)
            if isinstance(survivor, str) or isinstance(baseline, str):
                continue
            look = self._test.find_next_look([a - b for a, b in zip(survivor, baseline, strict=False)])
            for target in pair:
                if look and look > seed_counts.get(target.name, self._seed_counts[target.training_run]):
                    seed_counts[target.name] = look
        return seed_counts

    def _compute_fitnesses(
        self, goal: str, target: EvaluationTarget, results: Mapping[str, JobResult]
    ) -> tuple[float, ...] | str:
        run, steps = target.training_run, target.eval_steps[-1]
        seed_results = [results[run.get_job_key(seed, steps)] for seed in range(self._seed_counts[run])]
        return compute_fitness_by_seed(self._config.goals[goal], seed_results)
