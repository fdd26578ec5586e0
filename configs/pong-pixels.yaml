# Rewards for winning and cooperating, learned from the emulator's pixels. For a cluster of GPUs.
#
# docs/pixels.md has its cost, and a command that runs it on a CPU at a small budget.
seed: 0

environment:
  name: pong
  pixels: true     # the emulator, observed as a stack of four 84x84 grayscale frames

learner:
  network: nature  # also changes the other defaults to those usual for Atari
  device: cuda
  replay: 250_000  # 1.8 GB in a job's memory
  epsilon_span: 0.05

resources:
  gpus: 0.25       # a job's one core cannot keep a whole GPU busy
  memory_gb: 4
  timeout: 7_200

goals:
  win:
    fitness: margin
    opponents: [robot]
    held_out: [tracker]
    standard: won - lost
  cooperate:
    fitness: hits / (points + 1)
    opponents: [self]
    standard: -won - lost

# Reward features come from the console's RAM. Only the policy is limited to pixels.
space:
  name: rules
  weights:
    won: [-1, 0, 1]
    lost: [-1, 0, 1]
    hit: [-0.1, 0, 0.1]
    distance: [-0.1, 0, 0.1]
    moved: [-0.02, 0, 0.02]

search:
  population: 16
  mutations: 24
  children: 6
  seeds: 3
  keep: 0.25
  rungs:
    - {steps: 1_000_000, games: 8, game_steps: 3_000}
    - {steps: 3_000_000, games: 8, game_steps: 10_000}
    - {steps: 10_000_000, games: 10, game_steps: 20_000}
  job_steps: 500_000

finals:
  seeds: 5
  games: 20
  game_steps: 20_000
