"""What the rivals optimize: evo's training job, as a function of a point in the unit cube, with a budget."""

import math
from collections.abc import Sequence

from evo.config.models import SearchConfig
from evo.spaces.candidate import CandidateSpec
from scripts.training import Trainer
from workers.jobs.interface import CHECKPOINT


class BudgetExhaustedError(Exception):
    """The requested training would exceed the budget."""


class BudgetedObjective:
    """Scores are maximized. Trials share evo's first seed, and continue their checkpoints across rungs."""

    def __init__(self, config: SearchConfig, max_train_steps: int) -> None:
        self.max_train_steps, self.train_steps = max_train_steps, 0
        self.rung_steps = [rung.steps for rung in config.search.rungs]
        self._config = config
        (self._goal,) = config.goals.values()
        self._weight_domains = list(config.space.domains.values())
        self._hyperparameter_domains = config.build_hyperparameter_space().domains
        self.dimension_count = len(self._weight_domains) + len(self._hyperparameter_domains)
        self._scores: dict[tuple[int, CandidateSpec], float] = {}
        self._checkpoints: dict[tuple[int, CandidateSpec], bytes] = {}

    def evaluate_point(self, point: Sequence[float], rung: int) -> float:
        """Return the score at index `rung`, or -inf if training fails. Only new steps are charged."""
        spec = self.decode_point(point)
        if (rung, spec) not in self._scores:
            self._scores[rung, spec] = self._train_candidate(spec, rung)
        return self._scores[rung, spec]

    def decode_point(self, point: Sequence[float]) -> CandidateSpec:
        """Map each coordinate to its range, on a log scale where the range has one. Weights come first."""
        positions = map(float, point)
        weights = [domain.from_unit(next(positions)) for domain in self._weight_domains]
        values = {
            name: domain.from_unit(next(positions)) for name, domain in self._hyperparameter_domains.items()
        }
        return CandidateSpec(str(self._config.space.build_reward(weights)), values)

    def get_incumbent(self) -> CandidateSpec:
        """Return the best candidate of the highest rung at which one has a score."""
        scored = (key for key, score in self._scores.items() if math.isfinite(score))
        _, spec = max(scored, key=lambda key: (key[0], self._scores[key]))
        return spec

    def _train_candidate(self, spec: CandidateSpec, rung: int) -> float:
        start_steps, inputs = 0, {}
        for lower_rung in range(rung):
            if checkpoint := self._checkpoints.get((lower_rung, spec)):
                start_steps, inputs = self.rung_steps[lower_rung], {CHECKPOINT: checkpoint}
        self._charge_steps(self.rung_steps[rung] - start_steps)
        job = Trainer(self._config, self._goal).build_job(spec, 0, self._config.search.rungs[rung])
        output = job.run(inputs)
        if output.failure:
            return -math.inf
        if CHECKPOINT in output.files:
            self._checkpoints[rung, spec] = output.files[CHECKPOINT]
        return self._goal.sign * self._goal.compute_fitness(output.metrics)

    def _charge_steps(self, steps: int) -> None:
        if self.train_steps + steps > self.max_train_steps:
            raise BudgetExhaustedError
        self.train_steps += steps
