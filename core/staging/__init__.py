"""Writes that wait: the outbox, proposals and their rehearsal."""
