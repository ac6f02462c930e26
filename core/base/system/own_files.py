"""Where our own files lie, and reading and making files without following a link that an agent has left."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import StoreError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def _entered(base: Path, folder: Path, ours: Path | None) -> Iterator[int]:
    """A descriptor for `folder`, reached from `base` one name at a time, and made where it is missing."""
    descriptor = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    try:
        place = base
        for name in folder.relative_to(base).parts:
            place /= name
            inner = _enter(descriptor, place, is_ours=ours is not None and ours in place.parents)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def _enter(above: int, place: Path, is_ours: bool) -> int:
    with suppress(FileNotFoundError):
        if stat.S_ISLNK(os.lstat(place.name, dir_fd=above).st_mode):
            if not is_ours:
                raise StoreError(_is_a_link(place))
            os.unlink(place.name, dir_fd=above)
    try:
        with suppress(FileExistsError):
            os.mkdir(place.name, dir_fd=above)
        return os.open(place.name, _FOLDER, dir_fd=above)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(place)) from None


def _is_a_link(place: Path) -> str:
    return f"{place} is a link, and sssf does not write through one. Remove it, or name its target in the config."


def make_folder(base: Path, folder: Path, ours: Path | None = None, private: bool = False) -> None:
    """`base` is trusted. A link below the folder `ours` is replaced, and any other on the way is refused."""
    with _entered(base, folder, ours) as descriptor:
        if private:
            os.fchmod(descriptor, 0o700)


def write_file(base: Path, path: Path, data: bytes, ours: Path | None = None, mode: int = 0o666) -> None:
    """Written beside and renamed, so that a link at `path`, hard or symbolic, is replaced and not written through."""
    beside = f".{secrets.token_hex(8)}"
    with _entered(base, path.parent, ours) as folder:
        try:
            with open(os.open(beside, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                file.write(data)
            os.replace(beside, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError as error:
            with suppress(OSError):
                os.unlink(beside, dir_fd=folder)
            raise OSError(error.errno, error.strerror, str(path)) from None


def check_plain(path: Path) -> None:
    """Raise unless the path is absent or a file with one name, so that it is safe to change in place."""
    with suppress(FileNotFoundError):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink > 1):
            raise StoreError(_is_a_link(path))
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))


def trusted_base(root: Path, place: Path) -> Path:
    """Where to start from: the work tree's root or, for a place outside it, the nearest folder above that exists."""
    if place.is_relative_to(root):
        return root
    return next(folder for folder in place.parents if folder.is_dir())


def read_start(place: str, limit: int) -> bytes:
    """At most `limit` bytes of a file. It follows no link, and waits for no pipe."""
    with open(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(limit) or b""
