"""A git that holds a snapshot up. It makes $OUT/stalled, waits for $OUT/go, and then fails if there is $OUT/broken."""

import shutil

_SCRIPT = """#!/bin/sh
case "$*" in *for-each-ref*)
    touch {out}/stalled
    until [ -e {out}/go ]; do sleep 0.02; done
    [ ! -e {out}/broken ] || exit 128
esac
exec {git} "$@"
"""


def stalling_git(repo, after_a_run=True):
    """Returns the folder to put first on the PATH."""
    if after_a_run:
        repo.exec("true")
        repo.git("branch", "so-that-refs-are-read-again")
    repo.write("../bin/git", _SCRIPT.format(out=repo.root.parent, git=shutil.which("git")))
    (repo.root / "../bin/git").chmod(0o755)
    return repo.root.parent / "bin"
