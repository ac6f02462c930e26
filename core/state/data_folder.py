"""The folder in the work tree where runs leave files for agents and people to read."""

from pathlib import Path

from sssf.core.config.loading import Config

_OURS = "/.gitignore\n/sessions/\n/outbox.jsonl\n/flushed.json\n"


def data_folder(config: Config, *names: str) -> Path:
    """Made again on each use, since an agent may have cleaned it away. Git is told to ignore what is ours."""
    folder = config.data_dir.joinpath(*names)
    folder.mkdir(parents=True, exist_ok=True)
    if not (ignore := config.data_dir / ".gitignore").exists():
        ignore.write_text(_OURS)
    return folder
