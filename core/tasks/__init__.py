"""A worktree for each task: making it, landing its work, and dropping it."""
