"""Evaluation of survivors on the reference environment that a simulator stands in for."""
