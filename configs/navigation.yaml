# A feedback study: three deep learners navigate from first-person pixels, with a simulated trainer.
#
# Every key is described in docs/feedback.md, and the room in docs/tasks.md. It is not Minecraft.
seed: 0

environment:
  name: gymnasium
  id: workers.tasks:evo/Navigation-v0
  observations: []
  info: [progress, closer]

encoder:
  frames: 20_000
  epochs: 2

# +1 if fewer actions are now needed, and otherwise -1. The paper's `closer` would penalize every turn.
trainer:
  feedback: progress

learners:
  deep-tamer:
  deep-coach:
  # With the paper's discount of 0.99 it loops to collect positive feedback and stops reaching the goal.
  deep-vr-coach: {discount: 0.5, entropy: 0.1}

study:
  trials: 10
  steps: 6_000
  games: 50
