"""The engine. It never prints, and its modules are internal."""
