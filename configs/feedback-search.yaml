# Search for the best feedback function for VR-COACH on MountainCar, against the paper's proxy trainer.
#
# Each candidate is the feedback function of a simulated trainer. See docs/feedback.md.
seed: 0

environment:
  name: gymnasium
  id: MountainCar-v0
  idle_action: 1                      # 0 pushes left, 1 coasts, 2 pushes right
  observations: [position, velocity]
  features:
    push: action - 1
    along: 2*(action == 2)*(previous_velocity >= 0) + 2*(action == 0)*(previous_velocity < 0) - 1
    # The same advice, with each change of direction shifted earlier or later by the car's height.
    early: push*(2*(previous_velocity >= 0.01*(previous_position + 0.48)) - 1)
    late: push*(2*(previous_velocity >= -0.01*(previous_position + 0.48)) - 1)
    speed: abs(velocity) / 0.07

learner:
  name: vr-coach
  normalise: false                    # frozen z-scores of the last 200 steps make scores too noisy to rank
  optimizer: rmsprop
  learning_rate: 0.003
  discount: 0.5

goals:
  flag:
    fitness: steps                    # an episode is truncated at 200 steps
    direction: minimize
    standard: 2*(action == 2)*(previous_velocity >= 0) + 2*(action == 0)*(previous_velocity < 0) - 1

space:
  name: rules
  weights:
    along: [0, 1, 3]
    early: [0, 1, 3]
    late: [0, 1, 3]
    push: [-0.5, 0, 0.5]
    speed: [-1, 0, 1]
    reward: [0, 1]

search:
  population: 10
  mutations: 10
  seeds: 2
  keep: 0.25
  rungs:
    - {steps: 1_000, games: 12, game_steps: 200}
    - {steps: 4_000, games: 24, game_steps: 200}

finals:
  seeds: 8
  games: 30
  game_steps: 200
  checkpoints: 2
