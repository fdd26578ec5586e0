"""The jobs of a search plan, in the terms of a user who runs them outside evo."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal

from evo.config.models import SearchConfig
from evo.plans import Job
from evo.spaces.rules import RulesSpace
from workers.formulas.formula import WEIGHT_FORMAT, Formula
from workers.formulas.parsing import parse
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate
from workers.jobs.training import Train

TRIAL_ID_LENGTH = 16
SEED_MODULUS = 2**31
"""Most simulators take a seed of 32 bits."""


@dataclass(frozen=True)
class Trial:
    """A request to train one policy on one seed, and to evaluate it. Every field is JSON data."""

    id: str
    """Identifies the trial in any process. It is safe as a file name."""
    stage: Literal["search", "finals"]
    reward: str
    """The reward per step, as a formula over the environment's features."""
    weights: dict[str, float]
    """The weight of each term. The reward is the sum of each term times its weight."""
    hyperparameters: dict[str, Any]
    seed: int
    steps: int
    """The training steps after which to evaluate, counted from the start of training."""
    total_steps: int
    """The steps that schedules should span: those of the last rung."""
    previous_id: str | None
    """An earlier trial whose checkpoint this one may continue, instead of training from scratch."""
    evaluation_seed: int
    episodes: int
    """Evaluation episodes against each opponent."""
    max_episode_steps: int
    opponents: tuple[str, ...]
    """The opponents to evaluate against."""
    training_opponents: tuple[str, ...]
    terms: tuple[str, ...]
    """The terms whose totals per episode `tell` accepts. Empty if the search has no use for them."""
    fixed_policy: str | None
    """`idle` or `random` for an untrained baseline, which has 0 `steps`. Otherwise None."""

    def __hash__(self) -> int:
        return hash(self.id)


def derive_trial_id(config: SearchConfig, job_key: str) -> str:
    """Include the root seed, so that a repetition of the search on another seed rejects the id."""
    return hashlib.sha256(f"{config.seed}/{job_key}".encode()).hexdigest()[:TRIAL_ID_LENGTH]


def build_trial(config: SearchConfig, job: Job) -> Trial:
    match job.spec:
        case Train(evaluation=evaluation) as spec if evaluation:
            reward, seed, steps, opponents = spec.reward, spec.seed, spec.target_timesteps, spec.opponents
            hyperparameters, fixed_policy = spec.algorithm.model_dump(mode="json", exclude={"name"}), None
        case Evaluate(agents=(BaselineAgent(name=fixed_policy),), evaluation=evaluation):
            reward, seed, steps, opponents, hyperparameters = "0", evaluation.seed, 0, (), {}
        case _:
            raise TypeError(f"Job {job.key} is neither an evaluated training nor a baseline.")
    return Trial(
        id=derive_trial_id(config, job.key),
        stage="finals" if job.key.startswith("finals") else "search",
        reward=reward,
        weights=_extract_weights(config, parse(reward)),
        hyperparameters=hyperparameters,
        seed=seed % SEED_MODULUS,
        steps=steps,
        total_steps=config.search.total_timesteps,
        previous_id=derive_trial_id(config, job.after) if job.after else None,
        evaluation_seed=evaluation.seed % SEED_MODULUS,
        episodes=evaluation.episode_count,
        max_episode_steps=evaluation.max_episode_steps,
        opponents=evaluation.opponents,
        training_opponents=opponents,
        terms=evaluation.terms,
        fixed_policy=fixed_policy,
    )


def _extract_weights(config: SearchConfig, reward: Formula) -> dict[str, float]:
    """Return the weight of each feature, each rule and any other term of `reward`."""
    space = config.space
    weights = dict.fromkeys(config.environment.describe().features, 0.0)
    if isinstance(space, RulesSpace):
        rule_weights = [
            float(format(weight, WEIGHT_FORMAT)) + 0.0 for weight in space.extract_weights(reward)
        ]
        weights.update(zip(space.weights, rule_weights, strict=True))
        # A standard reward may have terms that no rule covers.
        reward -= space.build_reward(rule_weights)
    return weights | {str(Formula(((1.0, term),))): weight for weight, term in reward.terms}
