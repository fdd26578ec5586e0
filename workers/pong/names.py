"""Pong's actions, opponents, observations, features and metrics, each in the order of its rows."""

from workers.environments.interface import SELF

ACTIONS = ("stay", "up", "down")
OPPONENTS = (SELF, "robot", "tracker", "weak-tracker")
OBSERVATIONS = ("ball_x", "ball_y", "ball_vx", "ball_vy", "paddle_y", "other_y", "glide", "aim")

# Features are measured at the end of a step, from the agent's side. Ball features are 0 while it is out of
# play.
FEATURES = {
    "ball_x": "the ball's position along the court: -1 at the other side, 1 at the agent's own",
    "ball_y": "the ball's height: -1 at the top of the screen, 1 at the bottom",
    "ball_vx": "the ball's speed towards the agent's side, -1 to 1",
    "ball_vy": "the ball's speed downwards, -1 to 1",
    "paddle_y": "the height of the agent's paddle, on the scale of ball_y",
    "other_y": "the height of the other paddle, on the scale of ball_y",
    "in_play": "1 from a serve until the next point",
    "ball_near": "1 while the ball is in the agent's own third of the court",
    "ball_middle": "1 while the ball is in the middle third",
    "ball_far": "1 while the ball is in the other side's third",
    "hit": "1 when the agent returns the ball",
    "other_hit": "1 when the other side returns the ball",
    "won": "1 when the agent wins a point",
    "lost": "1 when the agent loses a point",
    "moved": "1 when the agent's action is not to stay",
    "distance": "the vertical distance from the agent's paddle to the ball, 0 to 1",
    "rally_step": "the number of steps since the serve",
}

METRICS = {
    "won": "won",
    "lost": "lost",
    "margin": "won - lost",
    "points": "won + lost",
    "hits": "hit + other_hit",
    "moves": "moved",
}


def check_opponent(name: str) -> None:
    if name not in OPPONENTS:
        raise ValueError(f'Pong has no opponent "{name}". Choose from: {", ".join(OPPONENTS)}.')
