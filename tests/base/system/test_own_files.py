"""Our writes in the data folder and the mirror never follow a link that an agent left."""

import sqlite3
from contextlib import closing

import pytest

from sssf.core.base.errors import StoreError
from sssf.core.config.loading import Config
from sssf.core.engine.data_folder import write_data
from sssf.core.engine.workspace import Workspace
from sssf.core.history import mirror
from support import files_of

pytestmark = pytest.mark.quick


@pytest.fixture
def outside(repo, tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "file").write_text("precious")
    with closing(sqlite3.connect(folder / "theirs.db")) as database:
        database.execute("CREATE TABLE customers (name)")
    before = files_of(folder)
    yield folder
    assert files_of(folder) == before


@pytest.mark.parametrize(
    "left",
    [
        "ln -s $OUT/outside/file .sssf/sessions/r/file",
        "ln $OUT/outside/file .sssf/sessions/r/file",
        "rmdir .sssf/sessions/r; ln -s $OUT/outside .sssf/sessions/r",
        "rm -r .sssf/sessions; ln -s $OUT/outside .sssf/sessions",
        "ln -s $OUT/outside/new .sssf/.gitignore",
    ],
)
def test_a_link_in_the_data_folder_is_replaced(repo, outside, left):
    config = Config.load(repo.root)
    repo.sh(f"mkdir -p .sssf/sessions/r; {left}")
    write_data(config, config.data_dir / "sessions/r/file", b"ours")
    assert repo.read(".sssf/sessions/r/file") == "ours"


def test_the_user_s_own_link_to_the_data_folder_is_followed(repo, outside):
    repo.sh("ln -s $OUT/outside .sssf")
    repo.configure("observability: {db: .sssf/sssf.db}\nagents: [{name: anyone}]")
    config = Config.load(repo.root)
    write_data(config, config.data_dir / "new", b"ours")
    assert repo.exec("true", "anyone").status == 0
    assert repo.read("../outside/new") == "ours" and repo.has("../outside/sssf.db")
    repo.sh("cd ../outside; rm new sssf.db* .gitignore")


def test_an_agent_cannot_leave_a_link_for_the_next_run(repo, outside):
    repo.configure("observability: {db: db/sssf.db}\nagents: [{name: anyone}]")
    result = repo.exec("ln -s $OUT/outside .sssf; ln -s $OUT/outside db", "anyone")
    assert result.breaches == {".sssf": "protected", "db": "protected"} and not repo.has(".sssf")


def test_a_link_in_place_of_the_data_folder_is_refused(repo, outside):
    config = Config.load(repo.root)
    repo.sh("ln -s $OUT/outside .sssf")
    with pytest.raises(StoreError, match="is a link"):
        write_data(config, config.data_dir / "file", b"ours")


@pytest.mark.parametrize(
    "left",
    [
        "ln -s $OUT/outside/theirs.db db/theirs.db",
        "ln $OUT/outside/theirs.db db/theirs.db",
        "ln $OUT/outside/file db/theirs.db-wal",
        "rmdir db; ln -s $OUT/outside db",
    ],
)
def test_the_mirror_is_not_written_through_a_link(repo, outside, left):
    repo.sh(f"mkdir db; {left}")
    with Workspace(repo.root) as workspace, closing(workspace.open_trace()) as trace:
        trace.start_run("r", "exec", "true", "Op")
        with pytest.raises(StoreError, match=r"was not updated.*is a link"):
            mirror.update(trace, repo.root / "db/theirs.db", "r")
