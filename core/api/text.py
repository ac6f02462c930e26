"""Text from files, agents and users, made safe to show."""

from sssf.core.base.text import count, decode, encode, size, storable, visible, visible_block
from sssf.core.history.sssf_names import shown_protections

__all__ = [
    "count",
    "decode",
    "encode",
    "shown_protections",
    "size",
    "storable",
    "visible",
    "visible_block",
]
