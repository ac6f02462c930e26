"""Who made a change."""
