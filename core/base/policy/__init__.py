"""Pure rules with no I/O: patterns, boundaries, permits and grants."""
