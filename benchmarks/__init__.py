"""Speed and size, measured beside the methods that other tools use. Run with `make bench`."""
