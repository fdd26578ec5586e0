"""The dynamics of Gymnasium's MountainCar-v0."""

import math
from typing import Literal

import numpy as np
from control_env import ControlVectorEnv, build_step_kernel, sample_between
from numba import njit

from workers.environments.interface import NO_OPPONENT, Description, Environment

FORCE, GRAVITY, MAX_VELOCITY = 0.001, 0.0025, 0.07
MIN_POSITION, MAX_POSITION, GOAL_POSITION = -1.2, 0.6, 0.5

STATE_DTYPE = np.dtype([(name, np.float64) for name in ("position", "velocity")])
DESCRIPTION = Description(
    observation_size=2,
    action_count=3,
    idle_action=1,
    features={
        "position": f"From {MIN_POSITION} to {MAX_POSITION}",
        "velocity": f"From {-MAX_VELOCITY} to {MAX_VELOCITY}",
        "push": "The action: -1, 0 or 1",
        "height": "From 0.1 in the valley to 1",
        "at_wall": "1 while the car touches the left wall",
        "reached": "1 on reaching the goal",
        "running": "1 at every step",
    },
    metrics={"reached": "reached", "altitude": "height"},
    opponents=[NO_OPPONENT],
    time_limit=200,
)


@njit
def reset_state(state, key):
    state.position, state.velocity = sample_between(key, 0, -0.6, -0.4), 0.0


@njit
def advance_state(state, action):
    push = action - 1.0
    velocity = state.velocity + push * FORCE - GRAVITY * math.cos(3 * state.position)
    velocity = min(max(velocity, -MAX_VELOCITY), MAX_VELOCITY)
    position = min(max(state.position + velocity, MIN_POSITION), MAX_POSITION)
    at_wall, reached = position == MIN_POSITION, position >= GOAL_POSITION
    state.position, state.velocity = position, max(velocity, 0.0) if at_wall else velocity
    height = 0.45 * math.sin(3 * position) + 0.55
    return (position, state.velocity, push, height, np.float64(at_wall), np.float64(reached), 1.0), reached


@njit
def observe_state(state):
    return 2 * state.position + 1, 2 * state.velocity / MAX_VELOCITY


STEP_KERNEL = build_step_kernel(reset_state, advance_state, observe_state)


class MountainCar(Environment):
    name: Literal["mountain-car"] = "mountain-car"

    def describe(self):
        return DESCRIPTION

    def open(self, opponents, seed):
        return ControlVectorEnv(STEP_KERNEL, STATE_DTYPE, DESCRIPTION, len(opponents), seed)
