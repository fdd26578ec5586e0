"""The formula language of reward signals, metrics and fitnesses."""
