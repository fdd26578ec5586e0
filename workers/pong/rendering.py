"""Draws Pong's court from its features, so that it works on every backend."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from workers.arrays import Floats
from workers.pong import court
from workers.pong.names import FEATURES

# The width and height of an Atari pixel in the image. The other sizes are in Atari pixels.
PIXEL_SIZE = np.array([4, 3])
BALL_SIZE, PADDLE_SIZE = (2, 4), (4, 16)
COURT_COLOR, NET_COLOR, BALL_COLOR = "#1b2433", "#3d4a60", "#ffffff"
AGENT_COLOR, OPPONENT_COLOR = "#5cd08a", "#e59a5c"


def render_court(features: Floats, episode_totals: Floats) -> NDArray[np.uint8]:
    """Return an RGB image of the first env, with the agent on the right."""
    current, totals = (dict(zip(FEATURES, rows[:, 0], strict=True)) for rows in (features, episode_totals))
    image_center = PIXEL_SIZE * (court.HALF_LENGTH, court.HALF_HEIGHT)
    image = Image.new("RGB", tuple(2 * image_center), COURT_COLOR)
    canvas = ImageDraw.Draw(image)

    def draw_box(x: float, y: float, size: tuple[int, int], color: str) -> None:
        center, half_size = image_center * (1 + x, 1 + y), PIXEL_SIZE * size / 2
        canvas.rectangle([*(center - half_size), *(center + half_size)], color)

    draw_box(0, 0, (1, 2 * court.HALF_HEIGHT), NET_COLOR)
    paddle_x = (court.CENTER_TO_CONTACT + (BALL_SIZE[0] + PADDLE_SIZE[0]) / 2) / court.HALF_LENGTH
    for side, paddle_y, score, color in [
        (1, current["paddle_y"], totals["won"], AGENT_COLOR),
        (-1, current["other_y"], totals["lost"], OPPONENT_COLOR),
    ]:
        canvas.text((image_center[0] + 56 * side, 48), f"{score:.0f}", color, anchor="mm", font_size=44)
        draw_box(side * paddle_x, paddle_y, PADDLE_SIZE, color)
    if current["in_play"]:
        draw_box(current["ball_x"], current["ball_y"], BALL_SIZE, BALL_COLOR)
    return np.asarray(image)
