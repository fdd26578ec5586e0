"""The `Description` that Pong and its reference environment share."""

from workers.environments.interface import FRAME_SIZE, Clock, Description, Stack
from workers.pong.names import ACTIONS, FEATURES, METRICS, OBSERVATIONS, OPPONENTS

# The number of steps in a rally of about ten returns.
TIMESTEP_SCALE = 128

# The compression ratio is measured: a frame is mostly background.
FRAME_STACK = Stack(FRAME_SIZE, packed_share=0.012)

# Measured on Linux.
EMULATOR_BYTES, EMULATOR_STATE_BYTES = 700_000, 8_000


def describe_pong(*, pixels: bool = False, uses_emulator: bool = False) -> Description:
    return Description(
        observation_size=FRAME_STACK.entries if pixels else len(OBSERVATIONS),
        action_count=len(ACTIONS),
        idle_action=ACTIONS.index("stay"),
        features=FEATURES,
        metrics=METRICS,
        opponents=OPPONENTS,
        clock=Clock("rally_step", TIMESTEP_SCALE),
        picture=FRAME_STACK.picture if pixels else None,
        stack=FRAME_STACK if pixels else None,
        seat_bytes=EMULATOR_BYTES if uses_emulator else 0,
        seat_state_bytes=EMULATOR_STATE_BYTES if uses_emulator else 0,
    )
