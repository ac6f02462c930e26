"""The board: every run of a repository at once."""
