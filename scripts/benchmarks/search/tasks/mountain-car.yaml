# Reach the goal quickly, with partial credit for climbing. Weights from -1 to 1, on terms of unequal size.
plugin: mountain_car.py
environment: {name: mountain-car}

goals:
  arrive:
    fitness: steps - 0.5 * altitude
    direction: minimize
    standard: -running

space:
  weights:
    reached: {low: -1, high: 1}
    running: {low: -1, high: 1}
    position: {low: -1, high: 1}
    height: {low: -1, high: 1}
    velocity: {low: -1, high: 1}
    abs(velocity): {low: -1, high: 1}
    push: {low: -1, high: 1}
    abs(push): {low: -1, high: 1}
    at_wall: {low: -1, high: 1}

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
    - {steps: 18_000, games: 32, game_steps: 200}
    - {steps: 54_000, games: 32, game_steps: 200}
    - {steps: 162_000, games: 32, game_steps: 200}
