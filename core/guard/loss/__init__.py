"""Whether the user's only copy of something was destroyed."""
