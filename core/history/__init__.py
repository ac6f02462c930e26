"""The SQLite record of runs, phases, breaches and decisions."""
