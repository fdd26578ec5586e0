# Beat the robot. Events and per-step quantities all have weights from -1 to 1.
environment: pong

goals:
  win:
    fitness: margin
    opponents: [robot]
    standard: won - lost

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
