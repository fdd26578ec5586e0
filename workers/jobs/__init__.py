"""The jobs that the driver sends to workers."""
