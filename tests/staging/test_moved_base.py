import pytest

from sssf.core.base.errors import DeniedError
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.staging.landing import stale_package_warnings
from sssf.core.staging.proposals import rebase_edits
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store

pytestmark = pytest.mark.quick
BEFORE = b"a\nb\nc\nd\n"
AFTER = b"A\nb\nc\nd\n"


def carry(tmp_path, now):
    store = Store(tmp_path / "store")
    (tmp_path / "file").write_bytes(now)
    mode = (tmp_path / "file").stat().st_mode
    old, new = (Entry(mode, store.put_bytes(data, "sha1"), len(data)) for data in (BEFORE, AFTER))
    edits = rebase_edits(
        [Delta(Kind.FILE, "file", old, new)], Restorer(str(tmp_path), store, "sha1"), str(tmp_path), store
    )
    return [(store.read(edit.old.oid), store.read(edit.new.oid)) for edit in edits]


def test_an_edit_is_carried_over_unless_its_lines_have_changed(tmp_path):
    assert carry(tmp_path, BEFORE) == [(BEFORE, AFTER)]
    assert carry(tmp_path, AFTER) == []
    assert carry(tmp_path, b"a\nb\nc\nD\n") == [(b"a\nb\nc\nD\n", b"A\nb\nc\nD\n")]
    with pytest.raises(DeniedError, match="PROPOSAL_CHANGED: file changed"):
        carry(tmp_path, b"mine\nb\nc\nd\n")


def test_only_a_lock_file_makes_the_packages_stale():
    [warning] = stale_package_warnings(["web/package-lock.json", "web/package.json", "lib/uv.lock.md"])
    assert warning.endswith("stale. Run `npm ci` in web/.")
