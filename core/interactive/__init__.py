"""A run in which a person talks to an agent on the agent's own screen."""
