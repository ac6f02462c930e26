"""What a run does: steps, prompts, envelopes and gates."""
