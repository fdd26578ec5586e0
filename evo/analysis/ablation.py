"""Reward-term ablation: which terms of a survivor matter, and the simplest non-inferior reward.

Terms are removed on the finals seeds, where the survivor already has a score. Those seeds then select the
simplest reward, so it is validated on fresh seeds to avoid selection bias.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import product

from evo.analysis.non_inferiority import NonInferiorityResult, compute_margin
from evo.analysis.runner import AnalysisRunner
from evo.analysis.stored_results import ABLATION
from evo.results.finals import compute_score, spec_to_json
from evo.results.score import Score
from evo.results.stored_run import Json
from evo.search.finals import build_retraining_jobs, list_survivors
from evo.search.training_runs import TrainingRunKey
from workers.environments.wrappers.time_aware import uses_timestep
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse

MAX_MEAN_LOSS_FRACTION = 0.5
"""The fraction of the margin that a simpler reward may lose on average. The rest covers its interval."""


def run_ablations(runner: AnalysisRunner, goals: Iterable[str], *, seed_count: int, tolerance: float) -> Json:
    """Ablate every survivor of `goals`. All ablations advance in lockstep, to keep the workers busy."""
    config, run = runner.config, runner.run
    ablations = {
        goal: [
            Ablation(runner, goal, index, seed_count, tolerance)
            for index in range(len(run.goal_results[goal].survivors))
        ]
        for goal in goals
    }
    round_iterators = [ablation.iterate_rounds() for goal in ablations for ablation in ablations[goal]]
    league, eval_steps = run.build_league(config), [config.search.total_timesteps]
    status_line = "ablation: removing each term (shorter rounds follow)"
    while training_runs := [key for rounds in round_iterators for key in next(rounds, [])]:
        jobs = (
            job
            for training_run, seed in product(training_runs, range(seed_count))
            for job in build_retraining_jobs(
                config, training_run, seed, league, artifacts=frozenset(), eval_steps=eval_steps
            )
        )
        runner.run_jobs(ABLATION, jobs, status_line)
        status_line = "ablation: trying simpler rewards"
    return {goal: [ablation.to_json() for ablation in ablations[goal]] for goal in ablations}


class Ablation:
    """The ablation of the survivor at `survivor_index` among those of `goal`."""

    def __init__(
        self, runner: AnalysisRunner, goal: str, survivor_index: int, seed_count: int, tolerance: float
    ) -> None:
        goal_results = runner.run.goal_results[goal]
        self._runner, self._goal, self._seed_count = runner, runner.config.goals[goal], seed_count
        self._survivor = goal_results.survivors[survivor_index]
        self._original = list_survivors(runner.config, runner.run.population, goal)[
            survivor_index
        ].training_run
        self._reward = parse(self._original.reward)
        zero_rules = map(parse, runner.run.population.list_zero_terms())
        # The terms of a longer rule may cancel without being zero.
        self._zero_terms = {rule.terms[0][1] for rule in zero_rules if len(rule.terms) == 1}
        self._validation_stage = f"{self._original.stage}-check"
        self._margin = compute_margin(self._survivor, goal_results, tolerance)
        self._term_results: list[tuple[Formula, NonInferiorityResult]] = []
        """Each term, and the result of retraining without it."""
        self._tried: dict[str, NonInferiorityResult] = {}
        """The result of each simpler reward that was tried, by its formula."""
        self._simplest = self._reward

    def iterate_rounds(self) -> Iterator[list[TrainingRunKey]]:
        """Yield the training runs of each round. The caller must complete them before it continues."""
        terms = [] if self._survivor.score.failure else [Formula((term,)) for term in self._reward.terms]
        yield [self._original, *(self._get_training_run(self._reward - term) for term in terms)]
        if self._compute_score(self._original).failure:
            return
        self._term_results = [(term, self._test_reward(self._reward - term)) for term in terms]
        simplest = yield from self._prune_terms()
        standard = parse(self._goal.standard or str(simplest))
        if len(standard.terms) < len(simplest.terms) and (yield from self._try_reward(standard)):
            simplest = standard
        if simplest != self._reward:
            yield [
                self._get_training_run(reward, self._validation_stage) for reward in (self._reward, simplest)
            ]
            self._simplest = simplest

    def to_json(self) -> Json:
        """Return the results, once `iterate_rounds` is exhausted. docs/analysis.md lists the keys."""
        terms = [self._term_to_json(term, result) for term, result in self._term_results]
        listed_rewards = {entry["reward"] for entry in terms}
        return {
            "id": self._survivor.target.name,
            "seeds": self._seed_count,
            **self._margin.to_json(),
            "terms": terms,
            "tried": [
                {"reward": reward, **result.to_json()}
                for reward, result in self._tried.items()
                if reward not in listed_rewards
            ],
            "simplest": None if self._simplest == self._reward else self._validation_to_json(),
            **self._score_to_json(self._original),
        }

    def _prune_terms(self) -> Generator[list[TrainingRunKey], None, Formula]:
        """Remove all unneeded terms at once or, if some are redundant with each other, one at a time."""
        by_loss = sorted(self._term_results, key=lambda entry: self._get_mean_loss(entry[1]))
        reward, unneeded_terms = (
            self._reward,
            [term for term, result in by_loss if self._is_acceptable(result) or self._is_always_zero(term)],
        )
        if unneeded_terms and (
            yield from self._try_reward(pruned := reward - sum(unneeded_terms, Formula()))
        ):
            return pruned
        for term in unneeded_terms:
            if (yield from self._try_reward(reward - term)):
                reward -= term
        return reward

    def _try_reward(self, reward: Formula) -> Generator[list[TrainingRunKey], None, bool]:
        yield [self._get_training_run(reward)]
        result = self._tried[str(reward)] = self._test_reward(reward)
        return self._is_acceptable(result)

    def _is_always_zero(self, term: Formula) -> bool:
        """Return whether `term` was zero in every episode of the search. Any change without it is noise."""
        return all(factors in self._zero_terms for _, factors in term.terms)

    def _is_acceptable(self, result: NonInferiorityResult) -> bool:
        max_mean_loss = MAX_MEAN_LOSS_FRACTION * self._margin.value
        return result.verdict == "as good" or self._get_mean_loss(result) <= max_mean_loss

    def _get_mean_loss(self, result: NonInferiorityResult) -> float:
        return -self._goal.sign * result.difference.mean if result.difference else float("inf")

    def _test_reward(self, reward: Formula, stage: str | None = None) -> NonInferiorityResult:
        score, reference = (
            self._compute_score(self._get_training_run(formula, stage)) for formula in (reward, self._reward)
        )
        return NonInferiorityResult.from_scores(
            score, reference, sign=self._goal.sign, margin=self._margin.value
        )

    def _compute_score(self, training_run: TrainingRunKey) -> Score:
        steps = self._runner.config.search.total_timesteps
        keys = [training_run.get_job_key(seed, steps) for seed in range(self._seed_count)]
        return compute_score(self._goal, [self._runner.results[key] for key in keys])

    def _get_training_run(self, reward: Formula, stage: str | None = None) -> TrainingRunKey:
        """Return the survivor's training run with another `reward`, by default on the finals seeds."""
        training_run = self._original if reward == self._reward else self._original.with_reward(str(reward))
        return replace(training_run, stage=stage or training_run.stage)

    def _term_to_json(self, term: Formula, result: NonInferiorityResult) -> Json:
        description, reward = self._runner.config.environment.describe(), str(self._reward - term)
        removes_timestep = uses_timestep(description, str(self._reward)) and not uses_timestep(
            description, reward
        )
        return {
            "term": str(term),
            "reward": reward,
            **result.to_json(),
            "hides_clock": removes_timestep,
            "always_zero": self._is_always_zero(term),
        }

    def _validation_to_json(self) -> Json:
        return {
            "reward": str(self._simplest),
            **self._test_reward(self._simplest, self._validation_stage).to_json(),
            "survivor": self._score_to_json(self._get_training_run(self._reward, self._validation_stage)),
        }

    def _score_to_json(self, training_run: TrainingRunKey) -> Json:
        return {**spec_to_json(training_run.spec), **self._compute_score(training_run).to_json()}
