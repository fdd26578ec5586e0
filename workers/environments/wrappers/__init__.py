"""Wrappers that apply to any environment: timestep feature, frame stack and league opponents."""
