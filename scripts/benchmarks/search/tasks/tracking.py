"""A body on a line that must follow a commanded velocity without tipping over."""

from typing import Literal

import numpy as np
from control_env import ControlVectorEnv, build_step_kernel, sample_between
from numba import njit

from workers.environments.interface import NO_OPPONENT, Description, Environment

TIMESTEP, DRAG, ACTUATOR_RATE = 0.05, 0.5, 0.4
FORCES = (-4.0, -1.0, 0.0, 1.0, 4.0)
TILT_STIFFNESS, TILT_DAMPING, MAX_TILT = 9.0, 0.6, 0.5
COMMAND_STEPS, MAX_COMMAND, TOLERANCE = 50, 1.5, 0.1

STATE_DTYPE = np.dtype(
    [(name, np.float64) for name in ("velocity", "command", "force", "target_force", "tilt", "tilt_rate")]
    + [("key", np.uint64), ("steps", np.int64)]
)
DESCRIPTION = Description(
    observation_size=5,
    action_count=len(FORCES),
    idle_action=FORCES.index(0),
    features={
        "error": "The velocity minus the command",
        "velocity": "The velocity",
        "acceleration": "The acceleration",
        "force": "The actuator's force, which lags the action",
        "action_change": "The action's force minus that of the previous step",
        "tilt": "The body's angle: a damped oscillator that acceleration drives",
        "tilt_rate": "The body's angular velocity",
        "fell": f"1 when the tilt exceeds {MAX_TILT}",
        "alive": "1 at every step",
    },
    metrics={"on_target": f"abs(error) < {TOLERANCE}", "energy": "force**2", "fell": "fell"},
    opponents=[NO_OPPONENT],
    time_limit=200,
)


@njit
def sample_command(state):
    return sample_between(state.key, state.steps, -MAX_COMMAND, MAX_COMMAND)


@njit
def reset_state(state, key):
    state.velocity = state.force = state.target_force = state.tilt = state.tilt_rate = 0.0
    state.key, state.steps = key, 0
    state.command = sample_command(state)


@njit
def advance_state(state, action):
    action_change, state.target_force = FORCES[action] - state.target_force, FORCES[action]
    state.force += ACTUATOR_RATE * (state.target_force - state.force)
    acceleration = state.force - DRAG * state.velocity
    state.velocity += TIMESTEP * acceleration
    state.tilt_rate -= TIMESTEP * (
        acceleration + TILT_STIFFNESS * state.tilt + TILT_DAMPING * state.tilt_rate
    )
    state.tilt += TIMESTEP * state.tilt_rate
    error, fell = state.velocity - state.command, abs(state.tilt) > MAX_TILT
    state.steps += 1
    if state.steps % COMMAND_STEPS == 0:
        state.command = sample_command(state)
    motion = (error, state.velocity, acceleration, state.force, action_change, state.tilt, state.tilt_rate)
    return (*motion, np.float64(fell), 1.0), fell


@njit
def observe_state(state):
    return (
        2 * (state.velocity - state.command),
        state.velocity,
        state.force / 2,
        4 * state.tilt,
        state.tilt_rate,
    )


STEP_KERNEL = build_step_kernel(reset_state, advance_state, observe_state)


class Tracking(Environment):
    name: Literal["tracking"] = "tracking"

    def describe(self):
        return DESCRIPTION

    def open(self, opponents, seed):
        return ControlVectorEnv(STEP_KERNEL, STATE_DTYPE, DESCRIPTION, len(opponents), seed)
