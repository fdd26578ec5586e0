# A feedback study on Atari Bowling from pixels, with a simulated trainer that judges outcomes.
#
# Every key is described in docs/feedback.md, and the features in docs/tasks.md.
seed: 0

environment:
  name: gymnasium
  id: workers.tasks:evo/Bowling-v0
  observations: []
  info: [ball_passed, pins_down, stalled]
  time_limit: 5_000   # an episode takes up to 2,500 steps, unless the bowler never throws

encoder:
  frames: 20_000
  hold: 8             # mean action repeat; without it a random policy throws before it moves
  epochs: 3

# One feedback per ball, from -1 for no pin to +1 for a strike or spare, and -1 for every 3 s without a throw.
# A stall must not be better than the worst ball, or learners stop throwing.
trainer:
  feedback: ball_passed*((pins_down + 3*(pins_down == 10))/6.5 - 1) - stalled
  delay: [0.2, 0.8]
  limit: 1_000

# The ball passes the pins 3.2 s after the throw, so each learner's credit must reach back 4 s, or 80 steps.
learners:
  deep-tamer: {delay: [0.2, 4]}
  deep-coach: {learning_rate: 0.001, window: 80, trace_decay: 0.99, greedy: false, entropy: 0.1}
  deep-vr-coach: {learning_rate: 0.001, window: 80, greedy: false, entropy: 0.1}

study:
  trials: 5
  steps: 18_000       # 15 minutes of play
  last_episodes: 2
  games: 3

published:
  - {learner: deep-tamer, fitness: 172, source: "Warnell et al., people as trainers, read from a figure"}
  - {learner: deep-tamer, fitness: 100, source: "Sow and Taylor, people as trainers, a lower bound"}
