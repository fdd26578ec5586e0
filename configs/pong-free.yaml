# Evolve whole reward formulas from raw state and time, with no expert rules. About 7 minutes on 2 cores.
seed: 0

goals:
  win:
    fitness: margin
    opponents: [tracker, robot]
    standard: won - lost
  lose:
    fitness: 1000 * (lost - won) / steps
    opponents: [tracker, robot]
    standard: lost - won
  cooperate:
    fitness: hits / (points + 1)
    opponents: [self]
    standard: -won - lost

# No points, hits or zones: only positions, speeds and the step in the rally. Thresholds come from each
# range, and variables with equal ranges may be compared, as in abs(ball_y - other_y).
space:
  name: free
  variables:
    ball_x: {low: -1, high: 1}
    ball_vx: {low: -1, high: 1}
    ball_vy: {low: -1, high: 0.7}
    ball_y: {low: -1, high: 0.95}
    paddle_y: {low: -1, high: 0.95}
    other_y: {low: -1, high: 0.95}
    rally_step: {low: 0, high: 200}
  terms: 4
  factors: 2

# The learner and rungs of `pong`.
learner:
  epsilon_span: 0.04

search:
  max_train_steps: 600_000_000
  rungs:
    - {steps: 500_000, games: 12, game_steps: 3_000}
    - {steps: 1_500_000, games: 12, game_steps: 10_000}
    - {steps: 4_000_000, games: 20, game_steps: 20_000}

finals:
  baselines: [random, idle]
