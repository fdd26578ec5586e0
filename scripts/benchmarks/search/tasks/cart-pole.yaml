# Balance the pole near the center, with little fuel. Weights from -1 to 1.
plugin: cart_pole.py
environment: {name: cart-pole}

goals:
  center:
    fitness: steps + centered - 0.5 * fuel
    standard: alive

space:
  weights:
    fell: {low: -1, high: 1}
    alive: {low: -1, high: 1}
    position: {low: -1, high: 1}
    abs(position): {low: -1, high: 1}
    velocity**2: {low: -1, high: 1}
    position*velocity: {low: -1, high: 1}
    angle: {low: -1, high: 1}
    abs(angle): {low: -1, high: 1}
    angular_velocity**2: {low: -1, high: 1}
    angle*angular_velocity: {low: -1, high: 1}
    push: {low: -1, high: 1}
    abs(push): {low: -1, high: 1}

learner:
  name: dqn
  hidden: [32, 32]
  seats: 128
  batch: 128
  steps_per_update: 128
  replay: 16384
  n_steps: 10
  discount: 0.99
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
