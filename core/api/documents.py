"""Reading a YAML file of the user's, with errors that name its line."""

from sssf.core.config.document import Document

__all__ = ["Document"]
