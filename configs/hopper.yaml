# MuJoCo's Hopper: find a reward for hopping at a steady 1 m/s on little effort. Needs the `mujoco` extra.
#
# The config has no `learner` section, so evo chooses it. See docs/config.md.
seed: 0

environment:
  name: gymnasium
  id: Hopper-v5
  observations: [height, pitch]
  info: [x_velocity]
  features:
    tracking: exp(-4 * (x_velocity - 1)**2)   # 1 at the commanded speed, as in legged-robot rewards
  metrics:
    seconds_on_pace: 0.008 * tracking         # a step lasts 0.008 s, and an episode at most 8 s
    effort: action_squared                    # the sum of the squared torques

goals:
  pace:
    fitness: seconds_on_pace - 0.001 * effort
    standard: reward                          # the stock reward: 1 + x_velocity - 0.001*action_squared

space:
  weights:
    tracking: {low: 0, high: 2}
    x_velocity: {low: 0, high: 2}
    1 - terminated: {low: 0, high: 2}
    action_squared: {low: -2, high: 0}
    abs(pitch): {low: -2, high: 0}

search:
  max_train_steps: 2_700_000
  rungs: [100_000, 300_000]

finals:
  max_seeds: 10
  baselines: [random, idle]
  checkpoints: 2
