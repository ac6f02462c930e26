"""Git's own state: reading and writing its refs, index and objects."""
