"""Learning algorithms, and the rollout collection and policy evaluation that they share."""
