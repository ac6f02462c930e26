"""A long list is folded and painted by its differences, and must look as if all of it had been done afresh."""

import random

import pytest
from driving import opened

from sssf.core.base.model.change import Change, ChangeList
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.tui.textual_private import drawn_lines
from sssf.tui.widgets.files import Counts, FileList
from sssf.tui.widgets.folding import Fold, Folding, changes_in


def change(path, breach=False):
    return Change(path, (Delta(Kind.FILE, path, None, Entry(0o100644, "1")),), Verdict(Rule.WRITES, breach, ""))


def versions(chance, sizes):
    """Lists of about these lengths. Each has what it can of the one before."""
    listed = ChangeList()
    for size in sizes:
        gone = chance.sample(listed.changes, min(len(listed.changes), max(1, len(listed.changes) - size + 1)))
        listed.update([], [each.key for each in gone])
        folders = ("", "a/", "a/b/", "a-b/", *(f"c/{number}/" for number in range(chance.choice((3, 90)))))
        paths = (f"{chance.choice(folders)}{chance.randrange(500)}" for _ in range(size - len(listed.changes)))
        listed.update([change(path, chance.random() < 0.1) for path in paths])
        yield listed.changes


@pytest.mark.quick
def test_rows_do_not_depend_on_what_was_listed_before():
    chance, folding = random.Random(1), Folding()
    for changes in versions(chance, [400, 400, 900, 901, 20, 600, 350, 350, 1500, 320]):
        rows = folding.rows_of(changes, (), None)
        assert rows == Folding().rows_of(changes, (), None)
        assert sorted(each.path for row in rows for each in changes_in(row)) == sorted(each.path for each in changes)
        for fold in (row for row in rows if isinstance(row, Fold)):
            assert fold.has_open_breach == (fold.key[0] == 0)


async def test_no_row_stays_painted_as_it_was():
    chance, files = random.Random(2), FileList()
    async with opened(None, lambda app: app.mount(files), size=(60, 14)) as ui:
        await ui.pilot.pause()
        for changes in versions(chance, [0, 3, 3, 5, 2, 0, 30, 30, 40, 25, 25, 13, 4, 50, 50, 45]):
            for step in ("rows", "counts", "cursor"):
                if step == "rows":
                    files.set_rows(changes)
                elif step == "cursor":
                    files.move(chance.choice((-1, 1, 20)))
                elif changes:
                    files.counts[chance.choice(changes[files.top :][:5]).key] = Counts(None, chance.randrange(99))
                    files.redraw()
                await ui.pilot.pause()
                painted = drawn_lines(ui.app.screen)
                files.refresh(layout=True)
                await ui.pilot.pause()
                assert painted == drawn_lines(ui.app.screen)
                assert files.max_scroll_y == max(0, len(changes) - files.room)
