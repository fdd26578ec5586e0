# A throughput benchmark of about 10M steps. Throughput is cost.train_steps / cost.train_cpu_seconds.
learner:
  hidden: [64, 64]
  batch: 256
  steps_per_update: 64
  target_period: 100
  replay: 32_768

goals:
  win:
    fitness: margin
    opponents: [robot]

space:
  name: fixed
  signals: [won - lost]

# One training run in the search, then five for the survivor and five for the zero-reward baseline.
search:
  seeds: 1
  rungs:
    - {steps: 900_000, games: 1, game_steps: 200}

finals:
  max_seeds: 5
  games: 1
  game_steps: 200
  checkpoints: 1
