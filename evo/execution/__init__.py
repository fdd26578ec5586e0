"""The driver, and the executors that run its jobs."""
