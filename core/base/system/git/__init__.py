"""Running git, either isolated from the user's config and hooks or as the user."""
