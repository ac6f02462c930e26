"""The screen of a live run."""
