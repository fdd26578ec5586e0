"""Measures the throughput of a config's environment and learner on this machine, in a second or two.

They are timed separately, because a full batch of a slow environment may take a minute just to start.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from evo.config.learner_defaults import NUM_ENVS
from evo.config.models import SearchConfig
from evo.spaces.hyperparameters import Hyperparameters
from workers.arrays import Floats, Ints, StateDict
from workers.environments.actions import Actions
from workers.environments.interface import CONTINUES, LEAGUE, SELF, Environment, VectorEnv
from workers.formulas.evaluator import FormulaEvaluator
from workers.jobs.evaluation import EVAL_EPSILON
from workers.jobs.timing import start_cpu_timer
from workers.jobs.training import assign_opponents
from workers.learners.rollout import RolloutCollector
from workers.plugins import format_error

MIN_TIMING_SECONDS = 0.04
"""The CPU time that a timed sequence of calls must last."""
MAX_START_SECONDS = 0.2
"""The timed batch of environments grows by BATCH_GROWTH_FACTOR until it takes this long to start."""
BATCH_GROWTH_FACTOR = 4
ACTION_SEQUENCE_LENGTH = 100


@dataclass(frozen=True)
class Throughput:
    """CPU seconds, as means over the sets of training opponents."""

    seconds_per_job: float
    """To start a learner and its environments."""
    seconds_per_train_step: float
    seconds_per_episode: float
    """To start one evaluation episode against each opponent."""
    seconds_per_eval_step: float
    """For one step of each of those episodes."""
    skip_reason: str | None
    """Why these times exclude the learner, if they do."""


class SlotCost(NamedTuple):
    """CPU seconds per env slot."""

    start_seconds: float
    step_seconds: float


def measure_throughput(config: SearchConfig, skip_reason: str | None = None) -> Throughput:
    """Time the environment and, unless there is a `skip_reason`, the slowest learner of the space."""
    timings: dict[str, Throughput] = {}

    def measure_values(values: Hyperparameters) -> Throughput:
        # Real-valued settings, such as a learning rate, do not change the work per step.
        key = str([value for value in values.values() if not isinstance(value, float)])
        if key not in timings:
            timings[key] = _measure_config(config.with_hyperparameters(values), skip_reason)
        return timings[key]

    if skip_reason:
        return measure_values({})
    space = config.build_hyperparameter_space()
    return measure_values(space.find_costliest(lambda values: measure_values(values).seconds_per_train_step))


def _measure_config(config: SearchConfig, skip_reason: str | None) -> Throughput:
    num_envs, goal_groups = config.learner.seat_count(), config.group_goals_by_opponents()
    eval_opponents = [
        {opponent for goal in goals for opponent in config.goals[goal].opponents}
        for goals in goal_groups.values()
    ]
    slots_per_episode = statistics.fmean(
        config.environment.describe().count_slots(list(names)) for names in eval_opponents
    )
    num_eval_envs = round(config.finals.games * slots_per_episode)
    opponents = _list_training_opponents(config)
    train_env, observations = time_environment(config.environment, opponents, num_envs)
    # A small batch costs more per slot, so evaluation is timed too unless the environment is slow.
    is_full_batch = observations.shape[1] >= num_envs
    eval_env = (
        time_environment(config.environment, opponents, num_eval_envs)[0] if is_full_batch else train_env
    )
    learner, action_seconds = SlotCost(0, 0), 0.0
    if not skip_reason:
        try:
            learner, action_seconds = _time_learner(config, observations, num_eval_envs)
        except (Exception, SystemExit) as error:
            # A plug-in may raise anything, and the GPU may be on another machine.
            skip_reason = format_error(error)
    return Throughput(
        seconds_per_job=(train_env.start_seconds + learner.start_seconds) * num_envs,
        seconds_per_train_step=train_env.step_seconds + learner.step_seconds,
        seconds_per_episode=eval_env.start_seconds * slots_per_episode,
        seconds_per_eval_step=(eval_env.step_seconds + action_seconds) * slots_per_episode,
        skip_reason=skip_reason,
    )


def measure_env_speed(config: SearchConfig) -> float:
    """Return the environment's steps per CPU second under random actions, summed over env slots."""
    return (
        1 / time_environment(config.environment, _list_training_opponents(config), NUM_ENVS)[0].step_seconds
    )


def _list_training_opponents(config: SearchConfig) -> list[str]:
    """One batch represents all training opponents. The environment runs the league as `SELF`."""
    names = (name for opponents in config.group_goals_by_opponents() for name in opponents)
    return list(dict.fromkeys(SELF if name == LEAGUE else name for name in names))


def time_environment(
    environment: Environment, opponents: Sequence[str], num_envs: int
) -> tuple[SlotCost, Floats]:
    """Return the cost, and observations [observation_size, timed slots]. A slow env gets fewer slots."""
    timer, description = start_cpu_timer(environment), environment.describe()

    def start_env(slot_count: int) -> tuple[VectorEnv, float]:
        start_time = timer()
        env_opponents = assign_opponents(opponents, slot_count, description.self_play_slots)
        return environment.open(env_opponents, 0), timer() - start_time

    # The first start includes imports.
    environment.open(opponents, 0)
    slot_count = description.count_slots(opponents)
    while start_env(slot_count)[1] <= MAX_START_SECONDS and slot_count < num_envs:
        slot_count = min(slot_count * BATCH_GROWTH_FACTOR, num_envs + -num_envs % description.self_play_slots)
    # Time a second start at this size: a worker's later jobs may reuse what its first one loaded.
    env, start_seconds = start_env(slot_count)
    spec, rng = description.action_spec, np.random.default_rng(0)
    random_actions = cycle(spec.sample_batch(rng, slot_count, (ACTION_SEQUENCE_LENGTH,)))

    def act_randomly(observations: Floats, actions: Actions) -> None:
        masks = spec.get_masks(observations)
        actions[...] = (
            next(random_actions) if masks is None else spec.sample_batch(rng, slot_count, masks=masks)
        )

    collector = RolloutCollector(env, description, rollout_length=1, record_observations=False)
    step_seconds = time_call(timer, lambda: collector.collect_rollout(act_randomly))
    return SlotCost(start_seconds / slot_count, step_seconds / slot_count), env.observations


def _time_learner(config: SearchConfig, observations: Floats, num_eval_envs: int) -> tuple[SlotCost, float]:
    """Return the cost of training, and the CPU seconds per action in an evaluation."""
    algorithm, description = config.learner, config.environment.describe()
    timer, num_envs = start_cpu_timer(algorithm), algorithm.seat_count()
    reward = FormulaEvaluator(next(iter(description.features)), description.features)
    env = ConstantVectorEnv(observations, len(description.features), num_envs)
    start_learner = partial(
        algorithm.start, description, env, reward, horizon=config.search.total_timesteps, seed=0
    )
    start_seconds, learner = time_call(timer, start_learner), start_learner()
    rollout_steps: list[int] = []

    def train_one_rollout() -> None:
        previous_steps = learner.steps
        learner.train(previous_steps + 1)
        rollout_steps.append(learner.steps - previous_steps)

    step_seconds = time_call(timer, train_one_rollout) / rollout_steps[-1]
    policy = algorithm.policy(
        description, learner.weights(), seats=num_eval_envs, randomness=EVAL_EPSILON, seed=0
    )
    eval_observations = _tile_observations(observations, num_eval_envs)
    actions = description.action_spec.allocate_batch(num_eval_envs)
    action_seconds = time_call(timer, lambda: policy(eval_observations, actions)) / num_eval_envs
    return SlotCost(start_seconds / num_envs, step_seconds), action_seconds


def time_call(timer: Callable[[], float], call: Callable[[], object]) -> float:
    """Return the seconds per `call`: the minimum of two consecutive timings, as one may include loading."""
    call_count, timings = 1, list[float]()
    while len(timings) < 2:
        start_time = timer()
        for _ in range(call_count):
            call()
        if (elapsed := timer() - start_time) > MIN_TIMING_SECONDS:
            timings.append(elapsed / call_count)
        else:
            call_count, timings = call_count * 2, []
    return min(timings)


def _tile_observations(observations: Floats, num_envs: int) -> Floats:
    return np.ascontiguousarray(observations[:, np.arange(num_envs) % observations.shape[1]])


class ConstantVectorEnv:
    """A `VectorEnv` with constant outputs, whose steps take negligible time."""

    def __init__(self, observations: Floats, feature_count: int, num_envs: int) -> None:
        self.observations = _tile_observations(observations, num_envs)
        self._features = np.random.default_rng(0).random((feature_count, num_envs), np.float32)

    def step(self, actions: Actions, features: Floats, step_types: Ints, /) -> None:
        features[...], step_types[...] = self._features, CONTINUES

    def state(self) -> StateDict:
        return {}

    def restore(self, state: StateDict) -> None:
        pass
