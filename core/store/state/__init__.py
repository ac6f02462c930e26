"""The state folder: its typed documents, their migrations, and retention."""
