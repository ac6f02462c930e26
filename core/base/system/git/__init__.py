"""The two ways to run git: `isolated` from the user's hooks and environment, or as the `user` would."""
