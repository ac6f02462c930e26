"""The terminal that an interactive agent runs on: its emulator, its pseudo-terminal, and those who view it."""
