"""Bytes: walking, storing, comparing and restoring a work tree and git's own state."""
