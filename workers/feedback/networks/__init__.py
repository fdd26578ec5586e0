"""One small MLP per trial, evaluated and optimized as a batch. Trials are the first axis of every array."""
