"""Running one command under a grant."""
