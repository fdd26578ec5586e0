"""A reward for Atari Pong, and wrappers that apply it to ALE's and PettingZoo's environments.

    GymnasiumReward(gymnasium.make("ale_py:ALE/Pong-v5"))
    PettingZooReward(pong_v3.parallel_env())

Observations and actions are unchanged. `info["features"]` holds the features that the reward reads.
"""

import random
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

try:
    from pettingzoo.utils import BaseParallelWrapper
except ImportError:  # Only PettingZooReward needs it.
    BaseParallelWrapper = object


def reward(features: Mapping[str, float]) -> float:
    return features["won"] - features["lost"]


REPEAT_ACTION_PROBABILITY = 0.25

FRAMESKIP = 4
RIGHT, LEFT = 0, 1
AGENTS = ("first_0", "second_0")
# The environment's actions for stay, up and down, without the fire button and with it.
MOVE_ACTIONS, SERVE_ACTIONS = (0, 2, 3), (1, 4, 5)
MOVES = {action: move for actions in (MOVE_ACTIONS, SERVE_ACTIONS) for move, action in enumerate(actions)}

# Addresses in the console's RAM. Pairs are indexed by side.
TARGET, FRAME_COUNTER, TIMER, BALL_X, ROBOT_Y, BALL_Y, BALL_VY, BALL_VX = 4, 8, 9, 49, 50, 54, 56, 58
SCORE, PADDLE_Y = (14, 13), (60, 59)
# Reached after about 16,250 steps. When the timer wraps, the ROM stops the ball and overwrites a score.
TIMER_END = 255

# In pixels. PADDLE_OFFSET is the offset from a paddle's position to the center of its hit range.
CENTER, HALF_LENGTH, HALF_HEIGHT, PADDLE_OFFSET = 128, 77, 84, (7.0, 5.5)
MAX_SPEED_X, MAX_SPEED_Y = 4, 3


class Court:
    """The state of one episode, read from the RAM after every step."""

    def __init__(self, ram: Any, *, robot: bool) -> None:
        self.robot, self.rally_step = robot, 0
        self._read_ram(ram)
        self.scored = self.returned = [False, False]

    def step(self, ram: Any) -> None:
        scores, vx = self.scores, self.vx
        self._read_ram(ram)
        self.scored = [score > previous for score, previous in zip(self.scores, scores, strict=True)]
        self.returned = [vx > 0 > self.vx, vx < 0 < self.vx]
        self.rally_step = self.rally_step + 1 if self.in_play else 0

    def compute_features(self, side: int, moved: bool) -> dict[str, float]:
        """Return the features of `side`, mirrored so that its paddle is on the right. y points down."""
        mirror, other = (1, LEFT) if side == RIGHT else (-1, RIGHT)
        ball_x = mirror * (self.x - CENTER) / HALF_LENGTH
        ball_y, paddle_y, other_y = (
            (y - CENTER) / HALF_HEIGHT for y in (self.y, self.paddles[side], self.paddles[other])
        )
        features = {
            "ball_x": ball_x,
            "ball_y": ball_y,
            "ball_vx": mirror * self.vx / MAX_SPEED_X,
            "ball_vy": self.vy / MAX_SPEED_Y,
            "paddle_y": paddle_y,
            "other_y": other_y,
            "in_play": self.in_play,
            "ball_near": ball_x > 1 / 3,
            "ball_middle": self.in_play and abs(ball_x) <= 1 / 3,
            "ball_far": ball_x < -1 / 3,
            "hit": self.returned[side],
            "other_hit": self.returned[other],
            "won": self.scored[side],
            "lost": self.scored[other],
            "moved": moved,
            "distance": self.in_play * abs(ball_y - paddle_y) / 2,
            "rally_step": self.rally_step,
        }
        return {name: float(value) for name, value in features.items()}

    def _read_ram(self, ram: Any) -> None:
        unsigned, signed = ram.tolist(), ram.view(np.int8).tolist()
        self.in_play = unsigned[BALL_Y] != 0 and unsigned[BALL_VX] != 0
        ball: tuple[int, ...] = unsigned[BALL_X], unsigned[BALL_Y], -signed[BALL_VX], signed[BALL_VY]
        self.x, self.y, self.vx, self.vy = ball if self.in_play else (CENTER, CENTER, 0, 0)
        self.positions = [unsigned[PADDLE_Y[RIGHT]], unsigned[ROBOT_Y if self.robot else PADDLE_Y[LEFT]]]
        self.paddles = [
            position + reach for position, reach in zip(self.positions, PADDLE_OFFSET, strict=True)
        ]
        self.scores = [unsigned[address] for address in SCORE]
        self.timed_out = unsigned[TIMER] == TIMER_END


class GymnasiumReward(gymnasium.Wrapper[Any, Any, Any, Any]):
    """For ALE's Pong with any kind of observation, at a frameskip of 4."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.ale = _get_ale(env, env.action_space)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.court = Court(self.ale.getRAM(), robot=True)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        start = self.ale.getEpisodeFrameNumber()
        observation, _, terminated, truncated, info = self.env.step(action)
        frames = self.ale.getEpisodeFrameNumber() - start
        if frames != FRAMESKIP and not (terminated or truncated):
            raise ValueError(
                f"This reward is for steps of {FRAMESKIP} frames, not {frames}. "
                "Apply the frame-skipping wrapper before this one."
            )
        self.court.step(self.ale.getRAM())
        features = self.court.compute_features(RIGHT, moved=MOVES[int(action)] != 0)
        truncated = truncated or self.court.timed_out
        return observation, reward(features), terminated, truncated, {**info, "features": features}


class PettingZooReward(BaseParallelWrapper):  # type: ignore[misc]
    """For `pong_v3.parallel_env()`, whose steps are single frames. This wrapper skips to every fourth.

    Serves are automatic. On each frame, a paddle repeats its last action with probability `sticky`.
    """

    def __init__(self, env: Any, sticky: float = REPEAT_ACTION_PROBABILITY) -> None:
        super().__init__(env)
        self.ale = _get_ale(env, env.action_space(AGENTS[RIGHT]))
        self.rewarded_agents, self.sticky, self._rng = list(AGENTS), sticky, random.Random()

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._rng.seed(int(seed))
        observations, infos = self.env.reset(seed=seed, options=options)
        self._ram = self.ale.getRAM()
        self.court, self.agents = Court(self._ram, robot=False), list(AGENTS)
        self.targets = [int(self._ram[TARGET])] * 2  # The position that each paddle is moving towards.
        self._last_actions = dict.fromkeys(AGENTS, 0)
        return observations, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        for _ in range(FRAMESKIP):
            observations, _, terminations, truncations, infos = self._step_frame(actions)
            if done := any(terminations.values()) or any(truncations.values()):
                break
        self.court.step(self._ram)
        if self.court.timed_out:
            truncations = dict.fromkeys(AGENTS, True)
        if done or self.court.timed_out:
            self.agents = []
        features = {
            agent: self.court.compute_features(side, MOVES[int(actions[agent])] != 0)
            for side, agent in enumerate(AGENTS)
        }
        rewards = {agent: reward(features[agent]) for agent in AGENTS}
        infos = {agent: {**infos[agent], "features": features[agent]} for agent in AGENTS}
        return observations, rewards, terminations, truncations, infos

    def _step_frame(self, actions: Mapping[str, Any]) -> Any:
        for agent in AGENTS:
            if self._rng.random() >= self.sticky:
                self._last_actions[agent] = int(actions[agent])
        serves = {agent: SERVE_ACTIONS[MOVES[action]] for agent, action in self._last_actions.items()}
        result = self.env.step(dict(self._last_actions) if self._ram[BALL_Y] else serves)
        self._ram = self.ale.getRAM()
        self.targets[self._ram[FRAME_COUNTER] % 2] = int(self._ram[TARGET])
        return result


def _get_ale(env: Any, action_space: Any) -> Any:
    name = getattr(env.unwrapped, "_game", str(env.unwrapped))
    if not name.startswith("pong") or action_space != gymnasium.spaces.Discrete(len(MOVES)):
        raise ValueError(f"This reward is for Atari Pong with its {len(MOVES)} actions, not for {env}.")
    return env.unwrapped.ale
