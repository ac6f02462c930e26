"""The agent's own screen in the app: its pane, its keys, and the review beside it."""
