# A feedback study on Atari Bowling from pixels, with a dense and a human-like simulated trainer.
#
# Every key is described in docs/feedback.md.
seed: 0

environment:
  name: gymnasium
  id: workers.tasks:evo/Bowling-v0
  observations: []
  info: [advice]
  time_limit: 5_000   # an episode takes up to 2,500 steps, unless the bowler never throws

encoder:
  frames: 20_000
  hold: 8             # mean action repeat; without it a random policy throws before it moves
  epochs: 3

# Positive feedback for actions that follow a fixed trajectory, and negative feedback for the others.
trainer:
  feedback: advice

learners:
  deep-tamer:
  deep-coach: &coach {name: deep-coach, learning_rate: 0.001, batch: 64}
  deep-vr-coach: &vr {name: deep-vr-coach, learning_rate: 0.001, batch: 64, discount: 0.5}
  # The same feedback function, with human-like sparsity and delay.
  deep-tamer-human-like:
    name: deep-tamer
    trainer: &human-like {rate: 0.12, delay: [0.2, 0.8], limit: 1_000}
  deep-coach-human-like: {<<: *coach, trainer: *human-like}
  deep-vr-coach-human-like: {<<: *vr, trainer: *human-like}

study:
  trials: 5
  steps: 18_000       # 15 minutes of play
  last_episodes: 2
  games: 3

published:
  - {learner: deep-tamer, fitness: 172, source: "Warnell et al., people as trainers, read from a figure"}
  - {learner: deep-tamer, fitness: 100, source: "Sow and Taylor, people as trainers, a lower bound"}
