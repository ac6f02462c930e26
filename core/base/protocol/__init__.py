"""Plain data that passes between a run and its clients."""
