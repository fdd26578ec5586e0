"""The worker side: job kinds, environments, formulas and learners. Never imports `evo`."""

# Snapshot the sources before any other worker module is imported.
from workers import provenance  # noqa: F401
