# Replays this folder's recording to each learner. Run it with `evo run`.
environment:
  name: gymnasium
  id: CartPole-v1
learners:
  tamer:
    name: tamer
    learning_rate: 0.02
  deep-vr-coach:
    name: deep-vr-coach
study:
  trials: 2
  games: 1
  game_steps: 60
trainer: .
