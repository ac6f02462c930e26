"""Where a repository's config and SSSF's scripts may be. This much is known without loading a YAML parser."""

import os
from pathlib import Path

PLACES = ("sssf.config.yaml", "adws/adw_sssf_config/sssf.config.yaml")
SSSF_PROTECTED = ("adws/adw_modules/", "adws/adw_sssf_config/", "adws/adw_*.py")
_MIRROR_KEYS = (b"observability", b"trace_db")


def may_name_a_mirror(root: Path) -> bool:
    """Whether the config must be read to learn if it names a database in SSSF's format."""
    path = next((root / place for place in PLACES if os.path.lexists(root / place)), None)
    if not path or not path.is_file():
        return False
    with path.open("rb") as file:
        # In UTF-16, a NUL stands beside each of these letters.
        text = file.read(1 << 20).replace(b"\0", b"")
    return any(key in text for key in _MIRROR_KEYS)
