"""Changing the tree outside a run: recovery after a crash, undo and restore."""
