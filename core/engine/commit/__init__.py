"""Committing a run's work, whole or not at all."""
