"""Paths, their changes, and the differences between two versions of a file."""
