"""The work tree that a command is typed in: its root, its state and its config."""

from sssf.core.config.loading import Config
from sssf.core.engine.workspace import Workspace, find_root

__all__ = ["Config", "Workspace", "find_root"]
