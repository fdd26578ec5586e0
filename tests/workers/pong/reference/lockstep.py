"""Makes evo's Pong reproduce an episode of a reference environment."""

import numpy as np

from workers.pong import vector_env
from workers.pong.console import FIRE
from workers.pong.court import SIDES
from workers.pong.episode_state import CHOSEN, COMMAND
from workers.pong.names import FEATURES

STAY, UP, DOWN = range(3)


def dictate_moves(monkeypatch, frames=None):
    """Replace random starts and sticky actions with the moves in `frames`, or else the chosen moves."""
    update_commands = vector_env.update_commands

    def override_commands(consoles, episodes, counters, sticky):
        update_commands(consoles, episodes, counters, sticky)
        moves = next(frames) if frames else episodes[CHOSEN : CHOSEN + len(SIDES), 0]
        for side in SIDES:
            episodes[COMMAND + side, 0] = episodes[COMMAND + side, 0] & FIRE | moves[side]

    monkeypatch.setattr(vector_env, "update_commands", override_commands)


def step(env, actions):
    """Step `env`, and return the features [features, num_envs]."""
    features = np.zeros((len(FEATURES), len(actions)), np.float32)
    env.step(np.array(actions, np.int32), features, np.zeros(len(actions), np.int32))
    return features
