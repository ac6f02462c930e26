"""What happens next: phases, workflows, envelopes, gates, commits, the outbox and proposals."""
