"""Exported wrappers for the reference Pong. They share no code with the simulator, which they check."""
