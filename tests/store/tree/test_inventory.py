"""The note of what the store holds is believed only while all of that is there."""

import time
from contextlib import closing

import pytest

from sssf.core.store.tree import inventory
from sssf.core.store.tree.store import Store

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("age", [0, 0.1], ids=["just linked", "settled"])
def test_a_loose_object_that_leaves_the_pool_is_noticed(tmp_path, age):
    with closing(Store(tmp_path / "store")) as store:
        folder = store.pool("sha1") / "objects/ab"
        folder.mkdir()
        for name in ("1" * 38, "2" * 38):
            (folder / name).write_bytes(b"object")
        time.sleep(age)
        inventory.note(store, 7)
        assert inventory.held_up_to(store) == 7
        (folder / ("1" * 38)).unlink()
        assert inventory.held_up_to(store) is None
