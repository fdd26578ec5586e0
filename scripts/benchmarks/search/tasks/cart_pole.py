"""The dynamics of Gymnasium's CartPole-v1, with a no-op action and an off-center start."""

import math
from typing import Literal

import numpy as np
from control_env import ControlVectorEnv, build_step_kernel, sample_between
from numba import njit

from workers.environments.interface import NO_OPPONENT, Description, Environment

GRAVITY, FORCE, TIMESTEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)
MAX_START_POSITION, CENTER_RADIUS = 1.5, 0.3

STATE_DTYPE = np.dtype([(name, np.float64) for name in ("position", "velocity", "angle", "angular_velocity")])
DESCRIPTION = Description(
    observation_size=4,
    action_count=3,
    idle_action=1,
    features={
        "position": "The cart's distance from the center, signed",
        "velocity": "The cart's velocity",
        "angle": "The pole's radians from upright",
        "angular_velocity": "The pole's radians per second",
        "push": "The action: -1, 0 or 1",
        "fell": "1 when the pole or the cart leaves its range",
        "alive": "1 at every step",
    },
    metrics={"centered": f"abs(position) < {CENTER_RADIUS}", "fuel": "abs(push)"},
    opponents=[NO_OPPONENT],
    time_limit=200,
)


@njit
def reset_state(state, key):
    state.position = sample_between(key, 0, -MAX_START_POSITION, MAX_START_POSITION)
    state.velocity = sample_between(key, 1, -0.05, 0.05)
    state.angle = sample_between(key, 2, -0.05, 0.05)
    state.angular_velocity = sample_between(key, 3, -0.05, 0.05)


@njit
def advance_state(state, action):
    push, sine, cosine = action - 1.0, math.sin(state.angle), math.cos(state.angle)
    drive = (push * FORCE + POLE_MASS * HALF_LENGTH * state.angular_velocity**2 * sine) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cosine**2 / TOTAL_MASS)
    angular_acceleration = (GRAVITY * sine - cosine * drive) / inertia
    acceleration = drive - POLE_MASS * HALF_LENGTH * angular_acceleration * cosine / TOTAL_MASS
    state.position += TIMESTEP * state.velocity
    state.velocity += TIMESTEP * acceleration
    state.angle += TIMESTEP * state.angular_velocity
    state.angular_velocity += TIMESTEP * angular_acceleration
    fell = abs(state.position) > MAX_POSITION or abs(state.angle) > MAX_ANGLE
    return (
        state.position,
        state.velocity,
        state.angle,
        state.angular_velocity,
        push,
        np.float64(fell),
        1.0,
    ), fell


@njit
def observe_state(state):
    return state.position, state.velocity, 10 * state.angle, state.angular_velocity


STEP_KERNEL = build_step_kernel(reset_state, advance_state, observe_state)


class CartPole(Environment):
    name: Literal["cart-pole"] = "cart-pole"

    def describe(self):
        return DESCRIPTION

    def open(self, opponents, seed):
        return ControlVectorEnv(STEP_KERNEL, STATE_DTYPE, DESCRIPTION, len(opponents), seed)
