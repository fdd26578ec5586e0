# Gymnasium's MountainCar: find a reward that reaches the flag sooner than the env's reward does.
#
# The env's reward is -1 on every step, so it gives no learning signal until exploration reaches the flag.
# To use another env, change `environment`, the goal and the rules: see docs/your-problem.md.
seed: 0

environment:
  name: gymnasium
  id: MountainCar-v0
  idle_action: 1                      # 0 pushes left, 1 coasts, 2 pushes right
  observations: [position, velocity]  # each also gives previous_position and previous_velocity
  features:                           # scaled to about 1, so that one set of weights suits them all
    speed: abs(velocity) / 0.07
    speed_gain: (abs(velocity) - abs(previous_velocity)) / 0.0035
    rightward: velocity / 0.07
    climb: abs(position + 0.52)       # the distance from the bottom of the valley
    pushing: action != 1

# Candidates and baselines all use this learner, and the last rung's training steps.
learner:
  hidden: [64, 64]
  seats: 16
  batch: 128
  steps_per_update: 8
  replay: 50_000
  n_steps: 5
  discount: 0.98
  learning_rate: 2e-3
  learning_rate_decay: 0.9
  epsilon_start: 1
  epsilon_end: 0.05
  epsilon_span: 0.2
  target_period: 64
  double: false
  averaging: 0.03
  norm_obs: false
  norm_reward: false

goals:
  flag:
    fitness: steps                    # an episode is truncated at 200 steps
    direction: minimize
    standard: reward                  # the env's reward, trained as a baseline

# A reward signal is a weighted sum of these terms. Some help, and some mislead.
space:
  name: rules
  weights:
    reward: [0, 0.3, 1]
    terminated: [0, 10]
    speed: [-1, 0, 1]
    speed_gain: [-1, 0, 1]
    rightward: [-1, 0, 1]
    climb: [-1, 0, 1]
    pushing: [-0.1, 0, 0.1]

search:
  population: 16
  mutations: 16
  children: 4
  seeds: 3
  rungs:
    - {steps: 20_000, games: 8, game_steps: 200}
    - {steps: 60_000, games: 16, game_steps: 200}

finals:
  seeds: 8
  games: 20
  game_steps: 200
  checkpoints: 4
