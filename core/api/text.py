"""Text from files, agents and users, made safe to show."""

from sssf.core.text import count, decode, encode, size, storable, visible, visible_block

__all__ = ["count", "decode", "encode", "size", "storable", "visible", "visible_block"]
