"""The keys and the commands, as people are shown them."""

from collections import defaultdict

import click

from sssf.tui.actions import ACTIONS
from sssf.tui.cli.commands import sssf
from sssf.tui.cli.overview import GROUPS

# Actions that are one thing to a person, done to what each screen lists.
MEANINGS = {
    "put the selected one back": {"revert", "restore_lost", "restore_file"},
    "put everything back, after a question": {"revert_all", "restore_tree"},
    "undo a revert": {"undo", "bring_back"},
    "accept it": {"approve", "flush"},
    "set it aside": {"drop", "discard"},
    "change the stretch of time that the diff covers": {"whole_run", "to_now"},
}


def test_a_key_means_one_thing_on_every_screen():
    by_key = defaultdict(set)
    for action in ACTIONS:
        for key in action.keys:
            by_key[key].add(action.id)
    assert {key: ids for key, ids in by_key.items() if len(ids) > 1 and ids not in MEANINGS.values()} == {}


def test_help_lists_every_command_whole_on_a_line_of_its_own(repo):
    lines = repo.sssf("--help").out.splitlines()
    texts = {name: text for commands in GROUPS.values() for name, text in commands.items()}
    # Looking for a command that does not exist loads all that do.
    assert not sssf.get_command(click.Context(sssf), "nothing")
    assert all(any(line.split(None, 1) == [name, texts[name]] for line in lines) for name in sssf.commands)
