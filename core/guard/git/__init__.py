"""Judging what happened to git's own state."""
