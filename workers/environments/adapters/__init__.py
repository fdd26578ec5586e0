"""Adapters from Gymnasium and PettingZoo environments to evo's `Environment` and `VectorEnv`."""
