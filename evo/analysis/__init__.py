"""Analyses of a finished search: reward-term ablation, statistical ties, cross-play and verification."""
