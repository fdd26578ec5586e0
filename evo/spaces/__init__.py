"""Search spaces: how candidates are sampled, mutated and encoded."""
