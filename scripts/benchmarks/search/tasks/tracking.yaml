# Follow a commanded velocity on little energy. Signs are known, and magnitudes span four decades.
plugin: tracking.py
environment: {name: tracking}

goals:
  track:
    fitness: on_target - 0.05 * energy - 50 * fell
    standard: exp(-4*error**2)

space:
  weights:
    exp(-4*error**2): {low: 1e-3, high: 10, log: true}
    alive: {low: 1e-3, high: 10, log: true}
    abs(velocity): {low: 1e-3, high: 10, log: true}
    force*velocity: {low: -10, high: -1e-3, log: true}
    abs(error): {low: -10, high: -1e-3, log: true}
    fell: {low: -10, high: -1e-3, log: true}
    tilt**2: {low: -10, high: -1e-3, log: true}
    tilt_rate**2: {low: -10, high: -1e-3, log: true}
    force**2: {low: -10, high: -1e-3, log: true}
    acceleration**2: {low: -10, high: -1e-3, log: true}
    action_change**2: {low: -10, high: -1e-3, log: true}
    abs(force) > 3: {low: -10, high: -1e-3, log: true}
    abs(velocity) < 0.1: {low: -10, high: -1e-3, log: true}
    abs(tilt) > 0.3: {low: -10, high: -1e-3, log: true}
  hyperparameters:
    learning_rate: {low: 1e-3, high: 3e-2, log: true}
    discount: {low: 0.8, high: 0.995}

learner:
  name: dqn
  hidden: [32, 32]
  seats: 128
  batch: 128
  steps_per_update: 128
  replay: 32768
  n_steps: 5
  discount: 0.97
  learning_rate: 0.005
  target_period: 4
  epsilon_span: 0.08
  norm_obs: false
  norm_reward: true

search:
  rungs:
    - {steps: 12_000, games: 32, game_steps: 200}
    - {steps: 36_000, games: 32, game_steps: 200}
    - {steps: 108_000, games: 32, game_steps: 200}
