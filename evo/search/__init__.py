"""The search as a pure state machine: an ask/tell `Optimizer`, and the plan that runs its trials as jobs."""
