# A reconstruction of the paper's example: -1, 0 or 1 for each third of the court, all 27 signals.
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

# Each term applies on every step with the ball in that zone. ball_near is the agent's own third.
space:
  name: rules
  weights:
    ball_near: [-1, 0, 1]
    ball_middle: [-1, 0, 1]
    ball_far: [-1, 0, 1]

# The mutations exhaust the search space. After that the search only eliminates, down to one winner per goal.
search:
  population: 9
  mutations: 18
  rungs:
    - {steps: 400_000, games: 12, game_steps: 3_000}
    - {steps: 1_200_000, games: 12, game_steps: 6_000}
    - {steps: 4_000_000, games: 20, game_steps: 20_000}
