"""Workflows that are written in Python."""
