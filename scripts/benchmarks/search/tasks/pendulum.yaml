# Swing up and balance with little torque. Signs are known, and magnitudes span four decades.
plugin: pendulum.py
environment: {name: pendulum}

goals:
  balance:
    fitness: upright - 0.1 * effort
    standard: -angle**2 - 0.1*velocity**2 - 0.001*torque**2

space:
  weights:
    angle**2: {low: -10, high: -1e-3, log: true}
    velocity**2: {low: -10, high: -1e-3, log: true}
    torque**2: {low: -10, high: -1e-3, log: true}
    abs(torque_change): {low: -10, high: -1e-3, log: true}
    abs(velocity) > 6: {low: -10, high: -1e-3, log: true}
    height: {low: 1e-3, high: 10, log: true}
    upright: {low: 1e-3, high: 10, log: true}
    torque*velocity: {low: 1e-3, high: 10, log: true}
  hyperparameters:
    learning_rate: {low: 1e-3, high: 3e-2, log: true}
    n_steps: {low: 1, high: 10, integer: true}

learner:
  name: dqn
  hidden: [32, 32]
  seats: 128
  batch: 128
  steps_per_update: 128
  replay: 32768
  n_steps: 3
  discount: 0.97
  learning_rate: 0.005
  target_period: 32
  epsilon_span: 0.08
  norm_obs: false
  norm_reward: true

search:
  rungs:
    - {steps: 16_000, games: 32, game_steps: 200}
    - {steps: 48_000, games: 32, game_steps: 200}
    - {steps: 144_000, games: 32, game_steps: 200}
