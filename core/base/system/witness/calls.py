"""The system calls that the witness hears, with their numbers and the meaning of their arguments."""

import os

# What a call does to the file that it names.
WRITES = "writes"
CHANGES_MODE = "changes mode"
MAKES = "makes"
MAKES_FOLDER = "makes folder"
LINKS = "links"
REMOVES = "removes"
RENAMES = "renames"
# These take a socket's address, not a path.
BINDS = "binds"
CONNECTS = "connects"
EXECUTES = "executes"
# It writes to a file that it does not name.
HIDES = "hides"

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class SystemCall:
    """`folder`, `path` and `flags` are positions among the arguments. A call with no `path` acts on `folder` itself.

    The second folder and path of a rename or a link follow its first.
    """

    def __init__(
        self,
        effect: str,
        x86_64: int,
        aarch64: int | None,
        *,
        folder: int | None = None,
        path: int | None = None,
        flags: int | None = None,
    ) -> None:
        self.effect = effect
        self.numbers = {"x86_64": x86_64, "aarch64": aarch64}
        self.folder = folder
        self.path = path
        self.flags = flags


CALLS = {
    "openat": SystemCall(WRITES, 257, 56, folder=0, path=1, flags=2),
    "open": SystemCall(WRITES, 2, None, path=0, flags=1),
    "openat2": SystemCall(WRITES, 437, 437, folder=0, path=1),
    "creat": SystemCall(WRITES, 85, None, path=0),
    "truncate": SystemCall(WRITES, 76, 45, path=0),
    "chmod": SystemCall(CHANGES_MODE, 90, None, path=0),
    "fchmod": SystemCall(CHANGES_MODE, 91, 52, folder=0),
    "fchmodat": SystemCall(CHANGES_MODE, 268, 53, folder=0, path=1),
    "fchmodat2": SystemCall(CHANGES_MODE, 452, 452, folder=0, path=1),
    # An access control list sets the mode, and a file that is too large to hash is compared by its time.
    "setxattr": SystemCall(CHANGES_MODE, 188, 5, path=0),
    "lsetxattr": SystemCall(CHANGES_MODE, 189, 6, path=0),
    "fsetxattr": SystemCall(CHANGES_MODE, 190, 7, folder=0),
    "setxattrat": SystemCall(CHANGES_MODE, 463, 463, folder=0, path=1),
    "utimensat": SystemCall(CHANGES_MODE, 280, 88, folder=0, path=1),
    "mkdir": SystemCall(MAKES_FOLDER, 83, None, path=0),
    "mkdirat": SystemCall(MAKES_FOLDER, 258, 34, folder=0, path=1),
    "mknod": SystemCall(MAKES, 133, None, path=0),
    "mknodat": SystemCall(MAKES, 259, 33, folder=0, path=1),
    "link": SystemCall(LINKS, 86, None, path=0),
    "linkat": SystemCall(LINKS, 265, 37, folder=0, path=1),
    "symlink": SystemCall(MAKES, 88, None, path=1),
    "symlinkat": SystemCall(MAKES, 266, 36, folder=1, path=2),
    "unlink": SystemCall(REMOVES, 87, None, path=0),
    "unlinkat": SystemCall(REMOVES, 263, 35, folder=0, path=1),
    "rmdir": SystemCall(REMOVES, 84, None, path=0),
    "rename": SystemCall(RENAMES, 82, None, path=0),
    "renameat": SystemCall(RENAMES, 264, 38, folder=0, path=1),
    "renameat2": SystemCall(RENAMES, 316, 276, folder=0, path=1),
    "bind": SystemCall(BINDS, 49, 200),
    "connect": SystemCall(CONNECTS, 42, 203),
    "execve": SystemCall(EXECUTES, 59, 221, path=0),
    "execveat": SystemCall(EXECUTES, 322, 281, folder=0, path=1),
    "open_by_handle_at": SystemCall(HIDES, 304, 265, flags=2),
}


def by_number(machine: str) -> dict[int, SystemCall]:
    return {number: call for call in CALLS.values() if (number := call.numbers[machine]) is not None}
