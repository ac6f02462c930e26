"""Putting things right afterwards: after a crash, and by undo and restore."""
