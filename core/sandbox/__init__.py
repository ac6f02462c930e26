"""Confining commands: the fence round an agent, a copy shown at the project's path, and the sandbox of a grant."""
