"""Taking a snapshot, and deciding what it holds."""
