"""RLlib's DQN and PPO as learners. `settings`, `hyperparameters` and `options` do not import Ray."""
