# Gymnasium's LunarLander: find a reward that lands reliably on little fuel. Needs the `box2d` extra.
#
# The config has no `learner` or `search` section, so evo chooses them. See docs/config.md.
seed: 0

environment:
  name: gymnasium
  id: LunarLander-v3
  observations: [x, y, vx, vy, angle, spin, left_leg, right_leg]
  features:
    approach: sqrt(previous_x**2 + previous_y**2) - sqrt(x**2 + y**2)
    braking: sqrt(previous_vx**2 + previous_vy**2) - sqrt(vx**2 + vy**2)
    leveling: abs(previous_angle) - abs(angle)
    main_engine: action == 2
    side_engine: (action == 1) + (action == 3)
    landed: terminated * (reward > 0)   # the last step's reward is 100 at rest, and -100 after a crash
    crashed: terminated * (reward < 0)
  metrics:
    landings: landed
    fuel: main_engine + 0.1 * side_engine

goals:
  land:
    fitness: 100 * landings - 0.2 * fuel
    standard: reward                    # the environment's own reward

space:
  weights:
    approach: {low: 0, high: 200}
    braking: {low: 0, high: 200}
    leveling: {low: 0, high: 200}
    main_engine: {low: -1, high: 0}
    side_engine: {low: -0.1, high: 0}
    landed - crashed: [100]

# Smaller than the default, which also trains on no reward and allows 15 seeds.
finals:
  max_seeds: 10
  baselines: [random, idle]
