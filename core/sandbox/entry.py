"""Has bubblewrap build the mounts, steps into them, and becomes the command. Run as a script, on the standard library.

A command that bubblewrap started would have it for a parent, which dies of a Ctrl+C that the command survives, and
hides a stop or a death by signal. This way the process tree is the same with a fence as without.

Arguments: `sealed` or `open`, the working folder, and then, each after its count, the symlinks to pin and bubblewrap's
command line. The rest is the command.
"""

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import os
import sys

_CANNOT_CONFINE = 125
_NOT_FOUND = 127
_MS_RDONLY_NOSUID_NODEV = 1 | 2 | 4
_MS_REMOUNT = 32
_MS_BIND = 4096
_NO_NEW_PRIVILEGES = 38
_CAPABILITY_VERSION = 0x20080522
# What root keeps, over its own files only: CHOWN, DAC_OVERRIDE, FOWNER, and SETFCAP to start a sandbox of its own.
_HARMLESS_CAPABILITIES = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 31
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _enter(bubblewrap: list[str]) -> None:
    """A shell holds the new namespaces open until this process has joined them."""
    answer, answer_end = os.pipe()
    hold_end, hold = os.pipe()
    argv = [*bubblewrap, "--", "/bin/sh", "-c", "echo $$; read line"]
    pipes = [(os.POSIX_SPAWN_DUP2, hold_end, 0), (os.POSIX_SPAWN_DUP2, answer_end, 1)]
    child = os.posix_spawn(argv[0], argv, os.environ, file_actions=pipes)
    os.close(answer_end)
    try:
        if not (holder := os.read(answer, 32).decode().strip()):
            # Bubblewrap has said why.
            sys.exit(_CANNOT_CONFINE)
        kinds = ["mnt"] if os.path.samefile(f"/proc/{holder}/ns/user", "/proc/self/ns/user") else ["user", "mnt"]
        for descriptor in [os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
            _check(_libc.setns(descriptor, 0))
    finally:
        os.close(hold)
        os.waitpid(child, 0)


def _mount_on_itself(link: str, flags: int) -> None:
    descriptor = os.open(link, os.O_PATH | os.O_NOFOLLOW)
    itself = b"/proc/self/fd/%d" % descriptor
    _check(_libc.mount(itself, itself, None, ctypes.c_ulong(flags), None))
    os.close(descriptor)


def _pin(link: str) -> None:
    """A mount point cannot be removed or replaced. Bubblewrap follows links, so it cannot make one of a link."""
    if os.path.islink(link):
        _mount_on_itself(link, _MS_BIND)
        # A bubblewrap that starts inside fails on a link's mount unless it has nothing to change in it.
        noexec = os.statvfs(os.path.dirname(link)).f_flag & os.ST_NOEXEC
        _mount_on_itself(link, _MS_BIND | _MS_REMOUNT | _MS_RDONLY_NOSUID_NODEV | noexec)


def _seal() -> None:
    """Give up for good the right to mount, which joining a user namespace gave."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    effective_and_permitted = (ctypes.c_uint32 * 6)(_HARMLESS_CAPABILITIES, _HARMLESS_CAPABILITIES)
    _check(_libc.capset(header, effective_and_permitted))
    _check(_libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0))


def _take_counted(arguments: list[str]) -> list[str]:
    return [arguments.pop(0) for _ in range(int(arguments.pop(0)))]


def main(mode: str, cwd: str, arguments: list[str]) -> None:
    links = _take_counted(arguments)
    bubblewrap = _take_counted(arguments)
    try:
        _enter(bubblewrap)
        for link in links:
            _pin(link)
        if mode == "sealed":
            _seal()
        os.chdir(cwd)
    except OSError as error:
        print(f"sssf: cannot step into bubblewrap's mounts: {error}", file=sys.stderr)
        sys.exit(_CANNOT_CONFINE)
    if not arguments:
        return
    # Python ignores these two as it starts.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(arguments[0], arguments, {**os.environ, "PWD": cwd})
    except OSError as error:
        print(f"sssf: cannot run {arguments[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(_NOT_FOUND)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
