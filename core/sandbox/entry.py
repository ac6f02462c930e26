"""The two steps round bubblewrap when it fences a command. Run as a script; it imports only the standard library.

`outside COMMAND...` becomes bubblewrap, deaf to signals. Its waiting process shares the command's process group, and
must not die of a Ctrl+C that the command would survive.

`inside COUNT LINK... COMMAND...` pins that many symlinks, gives up the right to mount, and becomes the command.
"""

import _signal as signal  # type: ignore[import-not-found]
import os
import sys

_FOR_THE_COMMAND = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_MS_RDONLY_NOSUID_NODEV = 1 | 2 | 4
_MS_REMOUNT = 32
_MS_BIND = 4096
_CAPABILITY_VERSION = 0x20080522
_CAP_SYS_ADMIN = 1 << 21


def _pin(links: list[str]) -> None:
    """A mount point cannot be removed or replaced. Bubblewrap follows links, so it cannot make one of a link."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def mount(link: str, flags: int) -> None:
        descriptor = os.open(link, os.O_PATH | os.O_NOFOLLOW)
        itself = b"/proc/self/fd/%d" % descriptor
        if libc.mount(itself, itself, None, ctypes.c_ulong(flags), None):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.close(descriptor)

    for link in links:
        try:
            mount(link, _MS_BIND)
            # A bubblewrap that starts inside fails on a link's mount unless it has nothing to change in it.
            noexec = os.statvfs(os.path.dirname(link)).f_flag & os.ST_NOEXEC
            mount(link, _MS_BIND | _MS_REMOUNT | _MS_RDONLY_NOSUID_NODEV | noexec)
        except OSError as error:
            print(f"sssf: the fence cannot hold the link {link}: {error.strerror}", file=sys.stderr)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    for effective_permitted_or_inheritable in range(3):
        sets[effective_permitted_or_inheritable] &= ~_CAP_SYS_ADMIN
    if libc.capset(header, sets):
        sys.exit(f"sssf: cannot give up the right to mount: {os.strerror(ctypes.get_errno())}")


def outside(command: list[str]) -> None:
    for number in _FOR_THE_COMMAND:
        signal.signal(number, signal.SIG_IGN)
    os.execv(command[0], command)


def inside(links: list[str], command: list[str]) -> None:
    for number in (*_FOR_THE_COMMAND, *_IGNORED_BY_PYTHON):
        signal.signal(number, signal.SIG_DFL)
    if links:
        _pin(links)
    if not command:
        return
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"sssf: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    if sys.argv[1] == "outside":
        outside(sys.argv[2:])
    else:
        end = 3 + int(sys.argv[2])
        inside(sys.argv[3:end], sys.argv[end:])
