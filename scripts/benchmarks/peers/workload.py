"""The workloads that the peers run, and how they are timed.

Run a peer as `python -m scripts.benchmarks.peers.NAME [WORKLOAD]`, with the workload's fields as JSON. It
prints its steps per CPU second. Its environment is a few arithmetic operations and the DQN's returns have one
step, so it does less work than evo.
"""

import json
import sys
import time
from itertools import pairwise
from typing import NamedTuple

OBSERVATION_SIZE, ACTION_COUNT = 8, 3
STEPS_PER_UPDATE, TARGET_PERIOD, BUFFER_SIZE = 64, 100, 32_768
DISCOUNT, EPSILON, LEARNING_RATE = 0.97, 0.05, 1e-3
ROLLOUT_STEPS = 2048

# The columns of the replay buffer. Sampling one array is faster than sampling four.
OBSERVATION, NEXT_OBSERVATION, ACTION, REWARD, COLUMN_COUNT = slice(0, 8), slice(8, 16), 16, 17, 18

TRIAL_SECONDS, MEASUREMENT_SECONDS = 0.3, 1.5


class DQNWorkload(NamedTuple):
    """The defaults are the reference workload. The fields are settings of evo's DQN."""

    hidden: tuple[int, ...] = (64, 64)
    batch: int = 256
    double: bool = False

    def get_layer_shapes(self):
        """Return the fan-in and fan-out of each layer."""
        return list(pairwise([OBSERVATION_SIZE, *self.hidden, ACTION_COUNT]))

    def count_flops_per_step(self):
        """Count the operations of the matrix products, as if all were dense."""
        first, *others = (2 * fan_in * fan_out for fan_in, fan_out in self.get_layer_shapes())
        forward = first + sum(others)
        backward = forward + sum(others)
        return forward + ((2 + self.double) * forward + backward) * self.batch / STEPS_PER_UPDATE


class PPOWorkload(NamedTuple):
    """The fields are settings of evo's PPO. A rollout has ROLLOUT_STEPS steps."""

    hidden: tuple[int, ...] = (64, 64)
    n_epochs: int = 10
    batch: int = 64


def step_env(xp, observations, actions):
    """Move a ball along a circle, and reward a paddle for matching its height. `xp` is NumPy or JAX's."""
    x, y, _, _, paddle, *_ = observations.T
    x, y = 0.995 * x - 0.0998 * y, 0.995 * y + 0.0998 * x
    paddle = xp.clip(paddle + 0.1 * (actions.astype("float32") - 1), -1, 1)
    return xp.stack([x, y, -y, x, paddle, -paddle, y - paddle, x * y], axis=1), -abs(y - paddle)


def select_epsilon_greedy(xp, greedy_actions, uniforms):
    """One uniform number per env decides both whether to explore and which action to take."""
    scaled = uniforms / EPSILON
    return xp.where(scaled < 1, (scaled * ACTION_COUNT).astype(int), greedy_actions)


def print_best_rate(build_trainer, settings, workload_class=DQNWorkload):
    """Time each of `settings` briefly, then measure and print the rate of the fastest.

    `build_trainer(workload, *setting)` returns a function that trains briefly and returns its step count.
    """
    workload = workload_class(**json.loads(sys.argv[1])) if sys.argv[1:] else workload_class()
    trainers = [build_trainer(workload, *setting) for setting in settings]
    for train in trainers:
        # The first call may compile.
        train()
    fastest = max(trainers, key=lambda train: measure_rate(train, TRIAL_SECONDS))
    print(round(measure_rate(fastest, MEASUREMENT_SECONDS)))


def measure_rate(train, seconds):
    steps, start = 0, time.process_time()
    while time.process_time() < start + seconds:
        steps += train()
    return steps / (time.process_time() - start)
