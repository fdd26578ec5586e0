"""Wrappers that give the learner's spaces for Pong: a state vector, and three actions (stay, up, down).

GymnasiumView(GymnasiumReward(gymnasium.make("ale_py:ALE/Pong-v5")))
PettingZooView(PettingZooReward(pong_v3.parallel_env()))
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from workers.pong.reference.templates.reward import (
    AGENTS,
    CENTER,
    FRAMESKIP,
    MOVE_ACTIONS,
    RIGHT,
    Court,
    GymnasiumReward,
    PettingZooReward,
)

try:
    from pettingzoo.utils import BaseParallelWrapper
except ImportError:  # Only PettingZooView needs it.
    BaseParallelWrapper = object

# Set if the reward depends on rally_step, which is then appended to the observation.
TIMESTEP_SCALE: float | None = None

OBSERVED_FEATURES = ("ball_x", "ball_y", "ball_vx", "ball_vy", "paddle_y", "other_y")
OBSERVATION_BOUND = 2.0
# In pixels.
TOP_WALL, BOTTOM_WALL, CENTER_TO_CONTACT, GLIDE_UNIT, AIM_UNIT = 45, 206, 61, 12, 10


def compute_observation(court: Court, side: int, target: int) -> Any:
    """Return six features, then glide and aim. The paddle is moving towards the position `target`."""
    features, glide = court.compute_features(side, moved=False), target - court.positions[side]
    aim = (_predict_arrival_y(court, side) - court.paddles[side] - glide) / AIM_UNIT
    entries = [
        *(features[name] for name in OBSERVED_FEATURES),
        glide / GLIDE_UNIT,
        min(max(aim, -OBSERVATION_BOUND), OBSERVATION_BOUND),
    ]
    if TIMESTEP_SCALE:
        entries.append(2 * court.rally_step / (court.rally_step + TIMESTEP_SCALE))
    return np.array(entries, np.float32)


def _predict_arrival_y(court: Court, side: int) -> float:
    """Return the y at which the ball will reach the paddle, or its current y if it is moving away."""
    mirror = 1 if side == RIGHT else -1
    speed, distance = mirror * court.vx, max(CENTER_TO_CONTACT - mirror * (court.x - CENTER), 0)
    y = court.y + (distance / speed if speed > 0 else 0) * court.vy
    return float(min(max(y, 2 * TOP_WALL - y), 2 * BOTTOM_WALL - y))


def _build_observation_space() -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(
        -OBSERVATION_BOUND, OBSERVATION_BOUND, (len(OBSERVED_FEATURES) + 2 + bool(TIMESTEP_SCALE),)
    )


class PaddleTargetEstimator:
    """Infers the right paddle's target, which the RAM no longer holds when a step of ALE/Pong-v5 ends.

    A move turns the paddle controller, whose resistance sets the target. The number of frames for which the
    previous move was repeated is unknown, so this filter keeps the counts that match the paddle position.
    """

    INITIAL_RESISTANCE, MIN_RESISTANCE, MAX_RESISTANCE = 408_823, 27_450, 790_196
    RESISTANCE_DELTAS = (0, -23_000, 23_000)  # By move.
    REPEAT_PROBABILITY = 0.25  # Only ranks hypotheses that fit equally well.

    def __init__(self, position: int) -> None:
        self.target, self._position = self._compute_target(self.INITIAL_RESISTANCE), position
        # The relative likelihood of each resistance and previous move.
        self._hypotheses = {(self.INITIAL_RESISTANCE, 0): 1.0}

    def update(self, move: int, position: int) -> None:
        candidates = []
        for (start, previous_move), prior in self._hypotheses.items():
            for repeat_count in range(FRAMESKIP + 1 if previous_move != move else 1):
                moves = [previous_move] * repeat_count + [move] * (FRAMESKIP - repeat_count)
                resistance, target, predicted_position = self._simulate_step(start, moves)
                likelihood = prior * self.REPEAT_PROBABILITY**repeat_count
                candidates.append(
                    (abs(predicted_position - position), likelihood, target, (resistance, moves[-1]))
                )
        min_error = min(error for error, *_ in candidates)
        best_fits = [candidate[1:] for candidate in candidates if candidate[0] == min_error]
        max_likelihood, self.target, _ = max(best_fits)
        self._position, self._hypotheses = position, defaultdict(float)
        for likelihood, _, state in best_fits:
            self._hypotheses[state] += likelihood / max_likelihood

    def _simulate_step(self, resistance: int, moves: list[int]) -> tuple[int, int, int]:
        """Return the resistance, target and position. On even frames, the paddle halves its offset."""
        position = self._position
        for frame, move in enumerate(moves):
            resistance = min(
                max(resistance + self.RESISTANCE_DELTAS[move], self.MIN_RESISTANCE), self.MAX_RESISTANCE
            )
            if frame % 2 == 0:
                target = self._compute_target(resistance)
                position = (position + target) // 2
        return resistance, target, position

    @staticmethod
    def _compute_target(resistance: int) -> int:
        """Apply a linear fit to the emulator's measured targets."""
        return max(2 * ((525 * resistance + 16_490_000) >> 22), 38)


class GymnasiumView(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: GymnasiumReward) -> None:
        super().__init__(env)
        self._reward_wrapper = env
        self.observation_space = _build_observation_space()
        self.action_space = gymnasium.spaces.Discrete(len(MOVE_ACTIONS))

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        _, info = self._reward_wrapper.reset(**options)
        self._estimator = PaddleTargetEstimator(self._reward_wrapper.court.positions[RIGHT])
        return compute_observation(self._reward_wrapper.court, RIGHT, self._estimator.target), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self._reward_wrapper.step(MOVE_ACTIONS[action])
        self._estimator.update(int(action), self._reward_wrapper.court.positions[RIGHT])
        observation = compute_observation(self._reward_wrapper.court, RIGHT, self._estimator.target)
        return observation, reward, terminated, truncated, info


class PettingZooView(BaseParallelWrapper):  # type: ignore[misc]
    """The left agent sees the court mirrored, so one policy can control both agents."""

    def __init__(self, env: PettingZooReward) -> None:
        super().__init__(env)
        self.observation_spaces = {agent: _build_observation_space() for agent in AGENTS}
        self.action_spaces: dict[str, Any] = {
            agent: gymnasium.spaces.Discrete(len(MOVE_ACTIONS)) for agent in AGENTS
        }

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        _, infos = self.env.reset(seed=seed, options=options)
        return self._compute_observations(), infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        _, *rest = self.env.step({agent: MOVE_ACTIONS[action] for agent, action in actions.items()})
        return self._compute_observations(), *rest

    def _compute_observations(self) -> dict[str, Any]:
        court, targets = self.env.court, self.env.targets
        return {agent: compute_observation(court, side, targets[side]) for side, agent in enumerate(AGENTS)}
