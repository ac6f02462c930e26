"""File systems on which several spellings name one file, as on macOS."""

import os
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import suppress


def fold(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name.casefold())


def folds_case(root: str | os.PathLike[str]) -> bool:
    """Found without writing, by asking for a name that exists in the other case."""
    root = os.fspath(root)
    with suppress(OSError):
        names = os.listdir(root)
        for name in names:
            if name.isascii() and name.swapcase() != name:
                return name.swapcase() not in names and os.path.lexists(os.path.join(root, name.swapcase()))
    above = os.path.dirname(root)
    return above != root and folds_case(above)


def folds_names(root: str | os.PathLike[str]) -> bool:
    """On macOS, even a volume that keeps case apart takes both forms of an accent for one."""
    return sys.platform == "darwin" or folds_case(root)


class Spellings:
    """Known paths, such as those of git's index, found by any spelling of them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._known: dict[str, str] = {}
        for path in paths:
            while path and fold(path) not in self._known:
                self._known[fold(path)] = path
                path = path.rpartition("/")[0]

    def of(self, path: str) -> str:
        """The known spelling of the path, or else of as many of its folders as are known."""
        spelled = ""
        for name in path.split("/"):
            spelled = os.path.join(spelled, name)
            spelled = self._known.get(fold(spelled), spelled)
        return spelled
