"""One run and its phases: the process loop, decisions and checkpoints."""
