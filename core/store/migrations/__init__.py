"""The steps that bring what an earlier release stored up to date."""
