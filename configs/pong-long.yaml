# A longer search for winning and cooperating, with three times the training of `pong`.
#
# Every key is described in docs/config.md, and Pong's features and metrics in docs/pong.md.
seed: 0

goals:
  win:
    fitness: margin
    opponents: [tracker, robot]
    standard: won - lost
  cooperate:
    fitness: hits / (points + 1)
    opponents: [self]
    standard: -won - lost

# The rules and their weights are chosen from what is known to work: see docs/results.md.
space:
  name: rules
  weights:
    won: [-1, 0, 0.25]
    lost: [-1, -0.5]
    hit: [0, 0.1]
    ball_near: [-0.03, -0.01, 0]
    ball_far: [0, 0.01, 0.03]
    moved: [-0.04, -0.02, -0.01]
    # Pushing against the top wall while a flat ball runs along it. A sticky action there loses no point.
    moved*(ball_y < -0.97)*(ball_vy == 0)*(paddle_y < -0.98): [0, 0.1, 0.2]
    # Only a bounce can bring a ball onto that line from most heights.
    abs(ball_y)*(ball_vy != 0): [0, 0.015, 0.03]

# The defaults suit 10M steps. Longer training gains only with a lower learning rate and a higher discount.
learner:
  learning_rate: 1.2e-3
  weight_decay: 0.02
  discount: 0.985
  n_steps: 8
  replay: 262_144
  epsilon_span: 0.02
  epsilon_end: 0.025

search:
  population: 16
  mutations: 36
  seeds: 3
  keep: 0.3
  rungs:
    - {steps: 2_500_000, games: 20, game_steps: 20_000}
    - {steps: 10_000_000, games: 40, game_steps: 20_000}
    - {steps: 30_000_000, games: 60, game_steps: 20_000}
  job_steps: 20_000_000

finals:
  seeds: 5
  games: 20
  game_steps: 20_000
