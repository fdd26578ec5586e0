"""Observations and reward features, mirrored so that each agent's own paddle is on the right."""

from workers.arrays import Floats, Ints
from workers.compilation import inline_kernel, kernel
from workers.environments.interface import RESTARTED
from workers.pong import console, court, episode_state
from workers.pong.court import LEFT, RIGHT, get_opposite_side
from workers.pong.names import FEATURES, OBSERVATIONS

(
    BALL_X,
    BALL_Y,
    BALL_VX,
    BALL_VY,
    PADDLE_Y,
    OTHER_Y,
    IN_PLAY,
    BALL_NEAR,
    BALL_MIDDLE,
    BALL_FAR,
    HIT,
    OTHER_HIT,
    WON,
    LOST,
    MOVED,
    DISTANCE,
    RALLY_STEP,
) = range(len(FEATURES))

# An observation consists of the features up to OTHER_Y, followed by these two rows.
GLIDE, AIM = range(OTHER_Y + 1, len(OBSERVATIONS))

OBSERVATION_LIMIT = 2.0

# The normalized |ball_x| that separates the middle third of the court from the outer thirds.
ZONE_BOUNDARY = 1 / 3

# Normalized y values range from -1 to 1.
MAX_Y_DISTANCE = 2

# In pixels. A paddle at full speed lags this far behind its target.
GLIDE_UNIT = 12

# In pixels: half a paddle. The paddle's return-angle bands are too narrow to resolve from y values that are
# normalized by the court's height.
AIM_UNIT = 10


@kernel
def write_step_outputs(
    consoles: Ints,
    episodes: Ints,
    self_play_envs: Ints,
    observations: Floats,
    features: Floats,
    step_types: Ints,
) -> None:
    """Write `observations` and `features` [rows, num_slots], and `step_types` [num_slots]."""
    num_envs = consoles.shape[1]
    # Three separate loops, because LLVM vectorizes only loops that write few rows.
    for env in range(num_envs):
        _write_ball_features(consoles, RIGHT, env, env, features)
    for env in range(num_envs):
        _write_paddle_features(consoles, RIGHT, env, env, observations, features)
    for env in range(num_envs):
        _write_event_features(episodes, RIGHT, env, env, features, step_types)
    for index, env in enumerate(self_play_envs):
        _write_ball_features(consoles, LEFT, env, num_envs + index, features)
        _write_paddle_features(consoles, LEFT, env, num_envs + index, observations, features)
        _write_event_features(episodes, LEFT, env, num_envs + index, features, step_types)
    for row in range(GLIDE):
        for slot in range(len(step_types)):
            observations[row, slot] = features[row, slot]
    for slot in range(len(step_types)):
        if step_types[slot] == RESTARTED:
            features[:, slot] = 0


@inline_kernel
def _write_ball_features(consoles: Ints, side: int, env: int, slot: int, features: Floats) -> None:
    in_play = court.is_in_play(consoles, env)
    mirror = 1 if side == RIGHT else -1
    ball_x = in_play * mirror * (consoles[console.BALL_X, env] - court.CENTER_X) * (1 / court.HALF_LENGTH)
    features[BALL_X, slot] = ball_x
    features[BALL_Y, slot] = _get_normalized_ball_y(consoles, env)
    features[BALL_VX, slot] = in_play * -mirror * consoles[console.BALL_VX, env] * (1 / court.MAX_SPEED_X)
    features[BALL_VY, slot] = in_play * consoles[console.BALL_VY, env] * (1 / court.MAX_SPEED_Y)
    features[IN_PLAY, slot] = in_play
    features[BALL_NEAR, slot] = ball_x > ZONE_BOUNDARY
    features[BALL_MIDDLE, slot] = in_play & (abs(ball_x) <= ZONE_BOUNDARY)
    features[BALL_FAR, slot] = ball_x < -ZONE_BOUNDARY


@inline_kernel
def _write_paddle_features(
    consoles: Ints, side: int, env: int, slot: int, observations: Floats, features: Floats
) -> None:
    paddle_y, glide = (
        court.get_paddle_y(consoles, side, env),
        court.compute_remaining_travel(consoles, side, env),
    )
    aim = court.predict_arrival_y(consoles, side, env) - paddle_y - glide
    distance = abs(_get_normalized_ball_y(consoles, env) - _normalize_y(paddle_y))
    features[PADDLE_Y, slot] = _normalize_y(paddle_y)
    features[OTHER_Y, slot] = _normalize_y(court.get_paddle_y(consoles, get_opposite_side(side), env))
    features[DISTANCE, slot] = court.is_in_play(consoles, env) * distance / MAX_Y_DISTANCE
    observations[GLIDE, slot] = glide * (1 / GLIDE_UNIT)
    observations[AIM, slot] = min(max(aim * (1 / AIM_UNIT), -OBSERVATION_LIMIT), OBSERVATION_LIMIT)


@inline_kernel
def _write_event_features(
    episodes: Ints, side: int, env: int, slot: int, features: Floats, step_types: Ints
) -> None:
    features[HIT, slot] = episodes[episode_state.RETURNED + side, env]
    features[OTHER_HIT, slot] = episodes[episode_state.RETURNED + get_opposite_side(side), env]
    features[WON, slot] = episodes[episode_state.SCORED + side, env]
    features[LOST, slot] = episodes[episode_state.SCORED + get_opposite_side(side), env]
    features[MOVED, slot] = episodes[episode_state.CHOSEN + side, env] != console.STAY
    features[RALLY_STEP, slot] = episodes[episode_state.RALLY_STEP, env]
    step_types[slot] = episodes[episode_state.STEP_TYPE, env]


@inline_kernel
def _get_normalized_ball_y(consoles: Ints, env: int) -> float:
    return _normalize_y(consoles[console.BALL_Y, env] if court.is_in_play(consoles, env) else court.CENTER_Y)


@inline_kernel
def _normalize_y(y: float) -> float:
    return (y - court.CENTER_Y) * (1 / court.HALF_HEIGHT)
