# Keep a rally going in self-play. Weights from -1 to 1, and two hyperparameters.
environment: pong

goals:
  cooperate:
    fitness: hits / (points + 1)
    opponents: [self]
    standard: -won - lost

space:
  weights:
    won: {low: -1, high: 1}
    lost: {low: -1, high: 1}
    hit: {low: -1, high: 1}
    other_hit: {low: -1, high: 1}
    ball_near: {low: -1, high: 1}
    ball_far: {low: -1, high: 1}
    distance: {low: -1, high: 1}
    moved: {low: -1, high: 1}
    ball_vx: {low: -1, high: 1}
    abs(paddle_y): {low: -1, high: 1}
    abs(ball_vy): {low: -1, high: 1}
    in_play: {low: -1, high: 1}
  hyperparameters:
    learning_rate: {low: 1e-3, high: 3e-2, log: true}
    discount: {low: 0.9, high: 0.995}

learner:
  name: dqn
  hidden: [32, 32]
  batch: 128
  replay: 32768
  learning_rate: 0.005
  target_period: 8
  epsilon_span: 0.08

search:
  rungs:
    - {steps: 40_000, games: 16, game_steps: 1_000}
    - {steps: 120_000, games: 16, game_steps: 1_000}
    - {steps: 360_000, games: 16, game_steps: 2_000}
