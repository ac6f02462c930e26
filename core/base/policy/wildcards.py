"""Joining the parts of a wildcard pattern into a regular expression that cannot backtrack without end.

A plain translation tries every way of sharing a name among the stars. But the earliest place where the text between
two stars fits is always the best one, so each star except the last takes that place and keeps it.
"""

from collections.abc import Iterable

WITHIN_A_NAME = "[^/]*?"
ANYTHING = ".*?"
# Only at the start, or after a slash.
ANY_FOLDERS = "(?:[^/]*+/)*?"


def regex_of(parts: Iterable[str]) -> str:
    """Each part is one of the three wildcards above, or an expression that matches one character."""
    # A stretch runs from a wildcard that can cross a slash to the next one. It is a list of pieces, one for each star.
    stretches = [[""]]
    for part in parts:
        if part in (ANYTHING, ANY_FOLDERS):
            stretches.append([part])
        elif part == WITHIN_A_NAME:
            stretches[-1].append(part)
        else:
            stretches[-1][-1] += part
    *earlier, last = map(_joined, stretches)
    return "".join(f"(?>{stretch})" for stretch in earlier) + last


def _joined(pieces: list[str]) -> str:
    first, *starred = pieces
    return first + "".join(f"(?>{piece})" for piece in starred[:-1]) + "".join(starred[-1:])
