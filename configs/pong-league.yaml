# Population-based training: children warm-start from their parents, and train against past survivors.
seed: 0

goals:
  win:
    fitness: margin
    opponents: [tracker]
    training: [tracker, league]       # half of the training envs are against past survivors
    held_out: [robot, weak-tracker]   # used only in the final evaluation
    standard: won - lost

space:
  name: rules
  weights:
    won: {low: -1, high: 1}
    lost: {low: -1, high: 1}
    hit: {low: -0.2, high: 0.2}
    distance: {low: -0.2, high: 0.2}
    moved: {low: -0.02, high: 0.02}

search:
  population: 16
  mutations: 20
  children: 2
  inherit: 0.5   # the probability of a warm start from the parent, with the replay buffer relabeled
  league: 4      # past survivors in the pool
  rungs:
    - {steps: 500_000, games: 12, game_steps: 3_000}
    - {steps: 1_500_000, games: 12, game_steps: 6_000}
    - {steps: 3_000_000, games: 12, game_steps: 10_000}
    - {steps: 5_000_000, games: 20, game_steps: 20_000}

# The final evaluation trains from scratch, against the league at the end of the search.
finals:
  seeds: 8
