"""Estimates of a run's memory, disk and time, before it starts."""
