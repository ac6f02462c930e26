"""A folder on a file system that folds names."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from sssf.core.base.system.folding import folds_case
from support import wait_for


@contextmanager
def folding_folder(above):
    """On a Mac it is a plain folder. Elsewhere it needs FUSE, and SSSF_TEST_FUSE makes a lack of that a failure."""
    backing, mount = above / "backing", above / "mount"
    backing.mkdir()
    mount.mkdir()
    if folds_case(above):
        yield mount
        return
    command = [sys.executable, Path(__file__).with_name("folding_mount.py"), backing, mount]
    with (above / "fuse.log").open("wb") as log, subprocess.Popen(command, stderr=log) as server:
        try:
            wait_for(lambda: os.path.ismount(mount) or server.poll() is not None)
            if not os.path.ismount(mount):
                refuse = pytest.fail if os.environ.get("SSSF_TEST_FUSE") else pytest.skip
                refuse(f"FUSE cannot mount here: {(above / 'fuse.log').read_text()[-300:]}")
            yield mount
        finally:
            subprocess.run(["sh", "-c", 'fusermount3 -uz "$0" || umount -l "$0"', mount], capture_output=True)
            server.kill()
