"""A run's own process, its socket, and finding live runs."""
