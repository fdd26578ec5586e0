"""The environment interface, its Gymnasium and PettingZoo adapters, and wrappers."""
