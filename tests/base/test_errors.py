import shutil
import subprocess

import pytest

from support import SSSF


def test_a_full_state_disk_is_called_that(repo, tmp_path):
    (small := tmp_path / "state").mkdir()
    on_a_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", small, "sh", "-c"]
    if not shutil.which("bwrap") or subprocess.run([*on_a_small_disk, "true"]).returncode:
        pytest.skip("needs bubblewrap")
    script = f"{SSSF} exec -- true; head -c 5M /dev/zero > {small}/filler; {SSSF} exec -- touch ran"
    done = subprocess.run([*on_a_small_disk, script], cwd=repo.root, capture_output=True, text=True)
    assert f"the disk that holds the state folder {small} is full" in done.stderr.splitlines()[-1]
    assert done.returncode == 2 and not repo.has("ran")
