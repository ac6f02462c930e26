"""One phase's watch: judged changes, revert, undo and recovery."""
