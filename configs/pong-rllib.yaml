# A small search for winning, with RLlib's PPO as the learner. A few minutes on 2 cores.
#
# docs/rllib.md describes the learner's keys. For RLlib's DQN, which is four times as slow, add
# --set learner.name=rllib-dqn. For the emulator, add --set environment.backend=atari.
seed: 0

learner:
  name: rllib-ppo

goals:
  win:
    fitness: margin
    opponents: [tracker, robot]
    standard: won - lost

space:
  name: rules
  weights:
    won: [0, 1]
    lost: [-1, 0]
    hit: [-0.1, 0, 0.1]
    distance: [-0.1, 0, 0.1]
    moved: [-0.02, 0, 0.02]

search:
  population: 8
  mutations: 4
  children: 2
  seeds: 2
  rungs:
    - {steps: 50_000, games: 8, game_steps: 3_000}
    - {steps: 150_000, games: 12, game_steps: 10_000}

finals:
  checkpoints: 2
