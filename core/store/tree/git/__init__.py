"""Git's own state: running git, and reading and writing its refs, index and objects."""
