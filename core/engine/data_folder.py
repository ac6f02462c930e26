"""The folder in the work tree where runs leave files for agents and people to read."""

import os
from pathlib import Path

from sssf.core.base.system import own_files
from sssf.core.config.loading import Config

_IGNORED = b"/.gitignore\n/sessions/\n/outbox.jsonl\n/flushed.json\n"


def _places(config: Config) -> tuple[Path, Path]:
    """The folder that is trusted, and the data folder below it."""
    folder = Path(os.path.normpath(config.through_own_links(config.data_dir)))
    if not folder.is_relative_to(config.root):
        folder = folder.resolve()
    return own_files.trusted_base(config.root, folder), folder


def data_folder(config: Config, *names: str, private: bool = False) -> Path:
    """Made again on each use, since an agent may have cleaned it away. Git is told to ignore what is ours."""
    base, top = _places(config)
    own_files.make_folder(base, top.joinpath(*names), top, private)
    if not os.path.lexists(top / ".gitignore"):
        own_files.write_file(base, top / ".gitignore", _IGNORED, top)
    return config.data_dir.joinpath(*names)


def write_data(config: Config, path: Path, data: bytes, private: bool = False) -> None:
    """Write a file in the data folder. No link on the way is followed. Only the user can read a `private` one."""
    base, top = _places(config)
    own_files.write_file(base, top / path.relative_to(data_folder(config)), data, top, 0o600 if private else 0o666)
