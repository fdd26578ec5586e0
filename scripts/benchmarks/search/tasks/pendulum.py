"""The dynamics of Gymnasium's Pendulum-v1, with five discrete torques."""

import math
from typing import Literal

import numpy as np
from control_env import ControlVectorEnv, build_step_kernel, sample_between
from numba import njit

from workers.environments.interface import NO_OPPONENT, Description, Environment

GRAVITY, TIMESTEP, MAX_VELOCITY = 10.0, 0.05, 8.0
TORQUES = (-2.0, -0.5, 0.0, 0.5, 2.0)
UPRIGHT_ANGLE = 0.2

STATE_DTYPE = np.dtype([(name, np.float64) for name in ("angle", "velocity", "torque")])
DESCRIPTION = Description(
    observation_size=3,
    action_count=len(TORQUES),
    idle_action=TORQUES.index(0),
    features={
        "angle": "Radians from upright, from -pi to pi",
        "velocity": "Radians per second",
        "torque": "The applied torque",
        "torque_change": "The torque minus that of the previous step",
        "height": "The cosine of the angle",
        "upright": f"1 within {UPRIGHT_ANGLE} radians of upright",
    },
    metrics={"upright": "upright", "effort": "abs(torque)"},
    opponents=[NO_OPPONENT],
    time_limit=200,
)


@njit
def reset_state(state, key):
    state.angle = sample_between(key, 0, -math.pi, math.pi)
    state.velocity = sample_between(key, 1, -1.0, 1.0)
    state.torque = 0.0


@njit
def advance_state(state, action):
    torque = TORQUES[action]
    torque_change, state.torque = torque - state.torque, torque
    acceleration = 1.5 * GRAVITY * math.sin(state.angle) + 3 * torque
    state.velocity = min(max(state.velocity + acceleration * TIMESTEP, -MAX_VELOCITY), MAX_VELOCITY)
    state.angle = (state.angle + state.velocity * TIMESTEP + math.pi) % math.tau - math.pi
    upright = np.float64(abs(state.angle) < UPRIGHT_ANGLE)
    return (state.angle, state.velocity, torque, torque_change, math.cos(state.angle), upright), False


@njit
def observe_state(state):
    return math.cos(state.angle), math.sin(state.angle), state.velocity / 4


STEP_KERNEL = build_step_kernel(reset_state, advance_state, observe_state)


class Pendulum(Environment):
    name: Literal["pendulum"] = "pendulum"

    def describe(self):
        return DESCRIPTION

    def open(self, opponents, seed):
        return ControlVectorEnv(STEP_KERNEL, STATE_DTYPE, DESCRIPTION, len(opponents), seed)
