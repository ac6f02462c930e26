"""A phase while it runs: its live changes, its checkpoints and the operator's commands."""
