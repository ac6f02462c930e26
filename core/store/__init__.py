"""What is kept on disk: snapshots of trees, and the state folder's documents."""
