"""Vectorized Pong. The simulator and the emulator share all code but the frame update."""

from collections.abc import Sequence

import numpy as np

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.compilation import kernel
from workers.environments.interface import SELF, TRUNCATED
from workers.pong import console, episode_state, simulator
from workers.pong.court import LEFT, RIGHT
from workers.pong.emulator import Bytes, Emulators
from workers.pong.episode_state import COMMAND, OPPONENT, STEP_TYPE, record_step_events
from workers.pong.names import FEATURES, OBSERVATIONS, OPPONENTS, check_opponent
from workers.pong.observations import write_step_outputs
from workers.pong.paddle_commands import MOVE_COUNT, choose_moves, update_commands
from workers.pong.rng import Counters, initialize_counters

FRAME_SKIP = 4

ROBOT = OPPONENTS.index("robot")
FEATURE_COUNT = len(FEATURES)


class PongVectorEnv:
    """Pong's `VectorEnv`, with one env per entry of `opponents`.

    Slot `env` controls the right paddle of that env. The left paddles of self-play envs follow, in order.
    """

    def __init__(
        self,
        opponents: Sequence[str],
        seed: int,
        *,
        repeat_action_probability: float,
        use_emulator: bool = False,
    ) -> None:
        for opponent in opponents:
            check_opponent(opponent)
        num_envs = len(opponents)
        num_slots = num_envs + opponents.count(SELF)
        self.observations: Floats = np.zeros((len(OBSERVATIONS), num_slots), np.float32)
        self._repeat_action_probability = float(repeat_action_probability)
        self._self_play_envs = np.array([env for env in range(num_envs) if opponents[env] == SELF], np.int32)
        self._consoles = np.zeros((console.ROW_COUNT, num_envs), np.int32)
        self._episodes = np.zeros((episode_state.ROW_COUNT, num_envs), np.int32)
        self._episodes[OPPONENT] = [OPPONENTS.index(opponent) for opponent in opponents]
        self._counters = initialize_counters(seed, num_envs)

        self._emulators = None
        self._step = step_envs
        if use_emulator:
            self._emulators = Emulators([opponent == "robot" for opponent in opponents])
            self._step = step_envs.py_func  # type: ignore[attr-defined]

        # Start the first episodes through the same autoreset step as all later ones.
        self._episodes[STEP_TYPE] = TRUNCATED
        self.step(
            np.zeros(num_slots, np.int32),
            np.zeros((FEATURE_COUNT, num_slots), np.float32),
            np.zeros(num_slots, np.int32),
        )

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        self._step(
            self._emulators,
            self._consoles,
            self._episodes,
            self._counters,
            self._self_play_envs,
            self._repeat_action_probability,
            actions,
            self.observations,
            features,
            step_types,
        )

    def get_screens(self) -> list[Bytes]:
        """Return each env's last grayscale frame [210, 160]. After `restore`, it is stale until a step."""
        if not self._emulators:
            raise ValueError("backend: twin does not render pixels. Use backend: atari.")
        return self._emulators.get_screens()

    def state(self) -> StateDict:
        state = {name: array.copy() for name, array in self._get_state_arrays().items()}
        return state | flatten_state(emulators=self._emulators.state()) if self._emulators else state

    def restore(self, state: StateDict) -> None:
        emulators = get_substate(state, "emulators")
        if bool(emulators) != bool(self._emulators):
            raise ValueError("The checkpoint was saved from Pong envs with the other backend.")
        if not np.array_equal(state["matches"][OPPONENT], self._episodes[OPPONENT]):
            raise ValueError("The checkpoint was saved from Pong envs with other opponents.")
        for name, array in self._get_state_arrays().items():
            array[...] = state[name]
        if self._emulators:
            self._emulators.restore(emulators)

    def _get_state_arrays(self) -> StateDict:
        return {
            "consoles": self._consoles,
            "matches": self._episodes,
            "counters": self._counters,
            "observations": self.observations,
        }


@kernel
def step_envs(
    emulators: Emulators | None,
    consoles: Ints,
    episodes: Ints,
    counters: Counters,
    self_play_envs: Ints,
    repeat_action_probability: float,
    actions: Ints,
    observations: Floats,
    features: Floats,
    step_types: Ints,
) -> None:
    """Step every env. Runs compiled if `emulators` is None, and otherwise as Python, through `py_func`."""
    _validate_arguments(observations.shape[1], actions, features, step_types)
    for env in range(consoles.shape[1]):
        if episodes[STEP_TYPE, env] == TRUNCATED:
            has_robot = episodes[OPPONENT, env] == ROBOT
            if emulators is None:
                simulator.reset(consoles, env, has_robot)
            else:
                emulators.reset(consoles, env, has_robot)

    choose_moves(consoles, episodes, counters, self_play_envs, actions)
    left, right = episodes[COMMAND + LEFT], episodes[COMMAND + RIGHT]
    for _ in range(FRAME_SKIP):
        update_commands(consoles, episodes, counters, repeat_action_probability)
        if emulators is None:
            simulator.advance(consoles, left, right)
        else:
            emulators.advance(consoles, left, right)
    record_step_events(consoles, episodes)
    write_step_outputs(consoles, episodes, self_play_envs, observations, features, step_types)


@kernel
def _validate_arguments(num_slots: int, actions: Ints, features: Floats, step_types: Ints) -> None:
    """Check shapes and actions. Kernels have no bounds checks, so a wrong shape would corrupt memory."""
    if (
        len(actions) != num_slots
        or len(step_types) != num_slots
        or features.shape != (FEATURE_COUNT, num_slots)
    ):
        raise ValueError(
            "actions and step_types must have shape [num_slots], and features [num_features, num_slots]"
        )
    has_invalid_action = False
    for slot in range(num_slots):
        has_invalid_action |= (actions[slot] < 0) | (actions[slot] >= MOVE_COUNT)
    if has_invalid_action:
        raise ValueError("a Pong action must be 0 (stay), 1 (up) or 2 (down)")
