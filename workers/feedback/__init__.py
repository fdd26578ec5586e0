"""Learning from a teacher's feedback, as in Sow and Taylor's VR-COACH paper. Trials are the first axis."""
