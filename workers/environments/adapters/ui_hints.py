"""Action names, advice and speeds for teaching Gymnasium environments."""

from typing import Any

from workers.environments.capabilities import UiHints

_NAVIGATION = UiHints(
    ["↑ forward", "↶ turn left", "↷ turn right"], "Press good for turns and steps towards the gold block.", 1
)
_GRID_WORLD_SPEED = 2
_CART_POLE = UiHints(
    ["← push left", "push right →"], "Press good for a push towards the side that the pole is falling to."
)
_TAXI = UiHints(
    ["↓ south", "↑ north", "east →", "← west", "pick up", "drop off"],
    "Press good for moves towards the passenger, and then towards the hotel.",
    _GRID_WORLD_SPEED,
)
_CLIFF_WALKING = UiHints(
    ["↑ up", "right →", "↓ down", "← left"],
    "Press good for steps towards the goal that stay off the cliff.",
    _GRID_WORLD_SPEED,
)
_FROZEN_LAKE = UiHints(
    ["← left", "↓ down", "right →", "↑ up"],
    "Press good for steps towards the gift that avoid the holes. On slippery ice, judge the chosen action.",
    _GRID_WORLD_SPEED,
)
HINTS_BY_ID = {
    "Acrobot-v1": UiHints(
        ["torque -1", "no torque", "torque +1"], "Press good when the arm swings higher than before."
    ),
    "Blackjack-v1": UiHints(["stick", "hit"], "Press good for the choice that you would have made.", 0.5),
    **dict.fromkeys(["CartPole-v0", "CartPole-v1"], _CART_POLE),
    **dict.fromkeys(["CliffWalking-v0", "CliffWalking-v1", "CliffWalkingSlippery-v1"], _CLIFF_WALKING),
    **dict.fromkeys(["FrozenLake-v1", "FrozenLake8x8-v1"], _FROZEN_LAKE),
    **dict.fromkeys(["Taxi-v3", "Taxi-v4"], _TAXI),
    "LunarLander-v3": UiHints(
        ["coast", "left engine", "main engine", "right engine"],
        "Press good when the lander stays upright and descends slowly between the flags.",
    ),
    "MountainCar-v0": UiHints(
        ["← push left", "coast", "push right →"],
        "The car must swing to reach the flag. Press good for a push in the direction that it is moving, and "
        "bad for anything else.",
    ),
    "evo/Navigation-v0": _NAVIGATION,
    "evo/Malmo-v0": _NAVIGATION,
    "evo/Bowling-v0": UiHints(
        ["wait", "throw", "↑ up", "↓ down"],
        "Press good when many pins fall, and bad when few do or the bowler does not throw.",
        credit_window=(0.2, 4),  # Warnell et al.'s.
    ),
}


def read_ui_hints(env: Any, defaults: UiHints) -> UiHints:
    """Return `defaults` with the action meanings and frame rate that the Gymnasium `env` declares."""
    names = [str(name).lower() for name in getattr(env.unwrapped, "get_action_meanings", list)()]
    return UiHints(
        names if len(names) == len(defaults.action_names) else defaults.action_names,
        steps_per_second=env.metadata.get("render_fps"),
    )
