"""Comparing versions of a file, from git or from the store."""

from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.store.tree.git.commits import Commits, Edit
from sssf.core.store.tree.hashing import hash_bytes
from sssf.core.store.tree.store import Store


def test_a_version_that_was_asked_about_too_soon_is_read_once_it_is_held(repo, tmp_path):
    store = Store(tmp_path / "store")
    commits = Commits(git.locate(str(repo.root), ""), store)
    draft = Edit("a", None, store.hold_bytes(b"one\ntwo\n", 0o100644, "sha1"))
    longer = Entry(0o100644, hash_bytes(b"one\ntwo\nthree\n", "sha1"))
    assert not commits.has_most_of(draft, longer)
    store.put_bytes(b"one\ntwo\nthree\n", "sha1")
    assert commits.has_most_of(draft, longer)
