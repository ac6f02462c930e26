"""The order in which several moves are made."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

from sssf.core.base.model.entry import Delta, ancestors


def waits_for(moves: list[Delta]) -> dict[Delta, set[Delta]]:
    """A place is vacated before it is filled. A folder arrives before what goes in, and leaves after what comes out."""
    by_source = {str(move.before): move for move in moves}
    by_target = {str(move.after): move for move in moves}
    earlier: dict[Delta, set[Delta]] = defaultdict(set)
    for move in moves:
        around_source = set(ancestors(str(move.before)))
        around_target = set(ancestors(str(move.after))) - around_source
        for folder in around_source & by_source.keys():
            earlier[by_source[folder]].add(move)
        earlier[move] |= {by_source[place] for place in {str(move.after), *around_target} & by_source.keys()}
        # A rename within a folder that arrives is made afterwards, unless something has to leave that place first.
        around_both = around_source.intersection(ancestors(str(move.after))) - by_source.keys()
        earlier[move] |= {by_target[folder] for folder in (around_target | around_both) & by_target.keys()}
    return {move: others - {move} for move, others in earlier.items()}


def in_order(moves: list[Delta]) -> list[Delta]:
    """Things that have changed places have no order. Each is then refused, and stays where it is."""
    try:
        return list(TopologicalSorter(waits_for(moves)).static_order())
    except CycleError:
        return moves


def by_folder_above(steps: Iterable[Delta], folders: Collection[str]) -> dict[str, list[Delta]]:
    """The steps below these folders, each under the nearest."""
    found: dict[str, list[Delta]] = {}
    for step in steps if folders else ():
        if folder := next((each for each in ancestors(step.path) if each in folders), ""):
            found.setdefault(folder, []).append(step)
    return found
