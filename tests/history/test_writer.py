"""One trace, written by the runs of several worktrees at once."""

import subprocess
import sys
from contextlib import closing

import pytest

from sssf.core.history.queries import History
from sssf.core.history.rows import PathRow
from sssf.core.history.writer import Trace

WRITER = """
import sys
from pathlib import Path
from sssf.core.history.writer import Trace
print(flush=True)
sys.stdin.read()
trace = Trace(Path(sys.argv[1]))
for number in range(30):
    run = f"{sys.argv[2]}-{number}"
    trace.start_run(run, "exec", "true", "Op")
    trace.breach_of(run, trace.start_phase(run, 1, "exec", "agent", "a", "", 0), "exec", "a")
"""


def test_runs_that_make_and_write_it_at_once_wait_for_each_other(tmp_path):
    path = tmp_path / "trace.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name], **pipes) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    with closing(History(path)) as history:
        assert [run["breaches"] for run in history.runs()] == [1] * 120


@pytest.mark.quick
def test_a_path_that_is_not_utf_8_has_one_row_however_often_it_is_written(tmp_path):
    with closing(Trace(tmp_path / "trace.db")) as trace:
        for outcome in ("open", "kept"):
            trace.put_paths("r", "p", [PathRow("caf\udce9", outcome, note="caf\udce9")], None)
    with closing(History(tmp_path / "trace.db")) as history:
        assert [(row.path, row.outcome, row.note) for row in history.changes("p")] == [
            ("caf\udce9", "kept", "caf\\xe9")
        ]
