# Evolve rewards for winning, losing and cooperating, from zones and events. About 6 minutes on 2 cores.
#
# Every key is described in docs/config.md, and Pong's features and metrics in docs/pong.md.
seed: 0

# The objectives, as formulas over evaluation metrics. `standard` is the hand-written reward, which the
# final evaluation trains as a baseline.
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

# The search space: a weight for each term. evo measures the scale of each term, so the ranges need no tuning.
space:
  name: rules
  weights:
    won: {low: -1, high: 1}
    lost: {low: -1, high: 1}
    hit: {low: -1, high: 1}
    ball_near: {low: -1, high: 1}
    ball_far: {low: -1, high: 1}
    distance: {low: -1, high: 1}
    moved: {low: -1, high: 1}
    ball_vy == 0: {low: -1, high: 1}

# Exploration ends before the first rung, so that its scores are more predictive.
learner:
  epsilon_span: 0.04

search:
  max_train_steps: 480_000_000   # the budget before finals, which sizes the population and promotions
  rungs:                         # successive halving: where candidates are compared and pruned
    - {steps: 500_000, games: 12, game_steps: 3_000}
    - {steps: 1_500_000, games: 12, game_steps: 10_000}
    - {steps: 4_000_000, games: 20, game_steps: 20_000}

# Survivors are retrained from scratch on fresh seeds. Only these scores are free of selection bias.
finals:
  seeds: 5                       # more are added while a verdict is open
  baselines: [random, idle]      # besides `standard`; add `zero` to train on no reward too
  games: 20
  game_steps: 20_000
