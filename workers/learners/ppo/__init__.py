"""Proximal policy optimization (Schulman et al. 2017), for every kind of action space."""
