"""Noticing that a change has weakened the tests. It goes by text alone, so it gives notes and never a breach."""
