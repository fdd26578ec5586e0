# A search of a few seconds, to check an installation. Too short to learn much.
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

learner:
  seats: 64
  steps_per_update: 64

space:
  name: rules
  weights:
    won: [-1, 0, 1]
    lost: [-1, 0, 1]
    hit: [-1, 0, 1]

search:
  population: 4
  mutations: 2
  children: 2
  seeds: 2
  rungs:
    - {steps: 20_000, games: 4, game_steps: 600}
    - {steps: 60_000, games: 4, game_steps: 600}

finals:
  max_seeds: 5
  games: 4
  game_steps: 1_000
  checkpoints: 1
