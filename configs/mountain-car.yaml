# A feedback study: TAMER and three COACH variants on MountainCar, with a simulated trainer. About a minute.
#
# Every key is described in docs/feedback.md.
seed: 0

environment:
  name: gymnasium
  id: MountainCar-v0
  observations: [position, velocity]

# The paper's proxy trainer: positive feedback for pushing in the direction of motion, otherwise negative.
trainer:
  feedback: 2*(action == 2)*(previous_velocity >= 0) + 2*(action == 0)*(previous_velocity < 0) - 1
  rate: 1     # the probability of feedback on each step
  delay: 0    # its reaction time in seconds, or a range such as [0.2, 0.8]
  error: 0    # the probability that feedback has the wrong sign

# Each uses the best of eight configurations. For the paper's, give each only {normaliser: window}.
learners:
  tamer: {learning_rate: 0.02}
  coach: {learning_rate: 0.01, trace_decay: 0.5}
  episodic-coach: {learning_rate: 0.02, trace_decay: 0.5}
  vr-coach: {learning_rate: 0.02}

study:
  trials: 30
  steps: 18_000      # the paper's 15 minutes, at 20 steps a second
  result: training   # the mean return of each trial's last ten episodes

published:
  - {learner: vr-coach, fitness: -120, source: Sow and Taylor}
  - {learner: coach, fitness: -140, source: Sow and Taylor}
  - {learner: tamer, fitness: -150, source: Sow and Taylor}
