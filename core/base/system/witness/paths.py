"""From a path as a thread names it to the place that it means on this machine.

The thread may have its own root, mounts and process ids, so the path is followed through its entries in /proc.
"""

import errno
import os
import select

_MOST_LINKS = 40
_ITSELF = (b"self", b"thread-self")
_ESCAPES = ((b"\\040", b" "), (b"\\011", b"\t"), (b"\\012", b"\n"), (b"\\134", b"\\"))

# A mount's device, the folder of that device which it shows, and where it shows it.
Mount = tuple[bytes, bytes, bytes]


def is_within(place: bytes, folder: bytes) -> bool:
    return (place + b"/").startswith(folder.rstrip(b"/") + b"/")


def everything_in(folder: bytes) -> list[bytes]:
    """Each as what follows the folder's own path."""
    found = []
    for above, folders, files in os.walk(folder):
        found += [above[len(folder) :] + b"/" + name for name in (*folders, *files)]
    return found


def _moved(place: bytes, old: bytes, new: bytes) -> bytes:
    return (new.rstrip(b"/") + place[len(old.rstrip(b"/")) :]).rstrip(b"/") or b"/"


def name_of(descriptor: int) -> bytes:
    return os.readlink(b"/proc/self/fd/%d" % descriptor)


def _mounts_of(process: bytes) -> dict[bytes, Mount]:
    with open(b"/proc/%s/mountinfo" % process, "rb") as file:
        lines = [line.split(b" ") for line in file]
    mounts = {}
    for number, _, device, shown, at, *_ in lines:
        for escape, character in _ESCAPES:
            shown, at = shown.replace(escape, character), at.replace(escape, character)
        mounts[number] = (device, shown, at)
    return mounts


def follow(thread: int, start: bytes, path: bytes, follows_last: bool) -> tuple[int, bytes]:
    """Returns a descriptor of the folder and the last name; or of the thing itself, and no name.

    `start` is the entry in /proc from which the path begins.
    """
    root = b"/proc/%d/root" % thread
    here = os.open(start, os.O_PATH)
    ahead = path.split(b"/")[::-1]
    links = 0
    try:
        while ahead:
            name = step = ahead.pop()
            is_last = not any(ahead)
            if name in (b"", b".") or (name == b".." and os.path.samestat(os.fstat(here), os.stat(root))):
                continue
            if is_last and name != b".." and not follows_last:
                return here, name
            target = _link_in(here, name)
            if name in _ITSELF and name_of(here) == b"/proc":
                step = b"/proc/%d" % thread
            elif target is None and is_last and name != b"..":
                return here, name
            elif target is not None and not _is_in_a_process(here):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                ahead += target.split(b"/")[::-1]
                step = root if target.startswith(b"/") else b"."
            above, here = here, os.open(step, os.O_PATH, dir_fd=here)
            os.close(above)
    except OSError:
        os.close(here)
        raise
    return here, b""


def _link_in(folder: int, name: bytes) -> bytes | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError:
        return None


def _is_in_a_process(folder: int) -> bool:
    """The links under /proc/PID lead straight to a file, whatever their text says. Only the kernel can follow them."""
    name = name_of(folder)
    return name.startswith(b"/proc/") and name[6:7].isdigit()


class RealNames:
    """A bind mount gives one folder several names. One inside a folder that is `preferred` is taken first."""

    def __init__(self, preferred: list[bytes]) -> None:
        self._preferred = tuple(folder.rstrip(b"/") + b"/" for folder in preferred)
        self._theirs: dict[bytes, Mount] = {}
        self._changes_of_ours = select.poll()
        self._changes_of_ours.register(os.open(b"/proc/self/mountinfo", os.O_RDONLY), select.POLLPRI)
        self._read_ours()

    def _read_ours(self) -> None:
        self._ours = ours = list(_mounts_of(b"self").values())
        of_preferred = [each for each in ours if any(_overlap(each[2], folder) for folder in self._preferred)]
        twins = (each for each in ours if any(_show_the_same(each, other) for other in of_preferred))
        # Only what lies below one of these can have a preferred name as well.
        self._aliases = tuple(at.rstrip(b"/") + b"/" for _, _, at in twins)

    def _is_best_name(self, place: bytes) -> bool:
        if self._changes_of_ours.poll(0):
            self._read_ours()
        return self._is_preferred(place) or not (place + b"/").startswith(self._aliases)

    def of(self, thread: int, descriptor: int, status: os.stat_result) -> bytes | None:
        """None for what has no name here, such as a pipe, a deleted file, or a sandbox's private /tmp."""
        seen = name_of(descriptor)
        if not seen.startswith(b"/"):
            return None
        if self._is_best_name(seen) and _leads_to(seen, status):
            return seen
        names = [name for name in (seen, *self._other_names(thread, descriptor, seen)) if _leads_to(name, status)]
        if not names and self._theirs:
            # A mount's number is used again once it has gone.
            self._theirs = {}
            names = [name for name in self._other_names(thread, descriptor, seen) if _leads_to(name, status)]
        return next(filter(self._is_preferred, names), names[0] if names else None)

    def forget_mounts(self) -> None:
        self._theirs = {}

    def _is_preferred(self, place: bytes) -> bool:
        return (place + b"/").startswith(self._preferred)

    def _other_names(self, thread: int, descriptor: int, seen: bytes) -> list[bytes]:
        with open(b"/proc/self/fdinfo/%d" % descriptor, "rb", buffering=0) as file:
            number = file.read(256).partition(b"mnt_id:")[2].split()[0]
        if number not in self._theirs:
            self._theirs = _mounts_of(b"%d" % thread)
        if number not in self._theirs:
            return []
        device, shown, at = self._theirs[number]
        on_device = _moved(seen, at, shown)
        ours = [(shown, at) for each, shown, at in self._ours if each == device and is_within(on_device, shown)]
        return [_moved(on_device, shown, at) for shown, at in ours]


def _overlap(one: bytes, other: bytes) -> bool:
    return is_within(one, other) or is_within(other, one)


def _show_the_same(one: Mount, other: Mount) -> bool:
    return one is not other and one[0] == other[0] and _overlap(one[1], other[1])


def _leads_to(place: bytes, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(place), status)
    except OSError:
        return False
