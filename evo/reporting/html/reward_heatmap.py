"""A heatmap of the per-step reward over the ball's position in Pong."""

from collections.abc import Collection

import numpy as np

from evo.reporting.html.rounding import round_series
from evo.results.stored_run import Json
from workers.formulas.formula import Values
from workers.formulas.parsing import parse
from workers.pong.names import FEATURES

REPLAY_FEATURES = ("ball_x", "ball_y", "paddle_y", "other_y", "in_play", "hit", "other_hit", "won", "lost")

# A multiple of three, so that the court's thirds end between cells.
COLUMNS, ROWS = 36, 40
# The caption in replay.html describes these values.
BALL_VX, BALL_VY, RALLY_STEP = 0.5, 1 / 3, 20
BALL_VX_BY_TITLE = {"Ball approaching": BALL_VX, "Ball leaving": -BALL_VX}


def supports_heatmap(features: Collection[str]) -> bool:
    return set(features) == set(FEATURES)


def compute_reward_heatmap(reward: str) -> Json:
    """Return, for each ball direction, the reward by ball position, in row-major order from the top left."""
    ball_x, ball_y = np.meshgrid(_compute_cell_centers(COLUMNS), _compute_cell_centers(ROWS))
    maps = []
    for title, ball_vx in BALL_VX_BY_TITLE.items():
        rewards = parse(reward).evaluate(make_rally_features(ball_x, ball_y, ball_vx, paddle_y=0.0))
        maps.append(
            {"title": title, "values": round_series(np.broadcast_to(rewards, ball_x.shape).ravel().tolist())}
        )
    return {"columns": COLUMNS, "rows": ROWS, "maps": maps}


def make_rally_features(
    ball_x: Values, ball_y: Values, ball_vx: float, *, paddle_y: Values | float
) -> dict[str, Values]:
    """Return the features of a mid-rally step with no paddle movement, hit or point."""
    features = dict.fromkeys(FEATURES, 0.0) | {
        "ball_x": ball_x,
        "ball_y": ball_y,
        "ball_vx": ball_vx,
        "ball_vy": BALL_VY,
        "paddle_y": paddle_y,
        "in_play": 1,
        "ball_near": ball_x > 1 / 3,
        "ball_middle": abs(ball_x) <= 1 / 3,
        "ball_far": ball_x < -1 / 3,
        "distance": abs(ball_y - paddle_y) / 2,
        "rally_step": RALLY_STEP,
    }
    return {name: np.asarray(value, np.float64) for name, value in features.items()}


def _compute_cell_centers(cell_count: int) -> Values:
    return (np.arange(cell_count) + 0.5) * 2 / cell_count - 1
