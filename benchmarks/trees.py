"""Scratch repositories to measure in."""

import random
import subprocess
from pathlib import Path

from sssf.core.config.files import PLACES
from sssf.core.config.loading import PERMIT_FILE

IGNORED_FILES = 30_000
_FILES_PER_FOLDER = 16


def git(root: Path, *arguments: str, env: dict[str, str] | None = None) -> None:
    subprocess.run(["git", *arguments], cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)


def make_repository(root: Path) -> None:
    """With one commit, of all that is in the folder."""
    for arguments in ("init -q -b main", "add -A", "-c gc.auto=0 commit -qm tree"):
        git(root, *arguments.split())


def _fill(top: Path, files: int) -> None:
    chance = random.Random(files)
    lines = [f"value_{n} = compute({chance.random()}, {chance.getrandbits(64):#x})\n" for n in range(4000)]
    for number in range(files):
        folder = number // _FILES_PER_FOLDER
        path = top / f"p{folder // 400}/m{folder // 20 % 20}/d{folder % 20}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = chance.randrange(3000)
        path.write_text(f"# {number}\n" + "".join(lines[start : start + int(chance.expovariate(1 / 80))]))


def generate(root: Path, files: int, ignored: int = IGNORED_FILES, packed: bool = True) -> Path:
    _fill(root / "src", files)
    _fill(root / "node_modules", ignored)
    (root / ".gitignore").write_text("node_modules/\n")
    make_repository(root)
    if packed:
        git(root, "gc", "-q")
    return root


def clone(source: Path, root: Path) -> Path:
    """The repository that was given is only ever read, and shares no file with the clone."""
    git(root.parent, "clone", "-q", "--no-hardlinks", str(source.resolve()), str(root))
    # Its config could name places outside the clone, and its ignore rules could hide what the benchmark writes.
    git(root, "rm", "-q", "--ignore-unmatch", "--", *PLACES, PERMIT_FILE)
    ignore = root / ".gitignore"
    rules = ignore.read_bytes() if ignore.is_file() else b""
    ignore.unlink(missing_ok=True)
    ignore.write_bytes(rules + b"\n!/sssf-bench/\n!/sssf-bench/**\n")
    git(root, "add", "-f", ".gitignore")
    git(root, "-c", "gc.auto=0", "commit", "-qm", "Make room for the benchmark")
    return root


def disk_use(folder: Path) -> int:
    """Without files that are hard links to others, since those cost nothing."""
    found = (path.lstat() for path in folder.rglob("*"))
    return sum(status.st_blocks * 512 for status in found if status.st_nlink == 1)
