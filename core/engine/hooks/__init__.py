"""The run's side of an agent's hooks."""
