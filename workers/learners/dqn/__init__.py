"""Deep Q-learning (Mnih et al. 2015) with n-step returns and optional double Q."""
