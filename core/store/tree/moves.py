"""The order in which several moves are made."""

from collections import defaultdict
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
        earlier[move] |= {by_target[folder] for folder in around_target & by_target.keys()}
    return {move: others - {move} for move, others in earlier.items()}


def in_order(moves: list[Delta]) -> list[Delta]:
    """Things that have changed places have no order. Each is then refused, and stays where it is."""
    try:
        return list(TopologicalSorter(waits_for(moves)).static_order())
    except CycleError:
        return moves
