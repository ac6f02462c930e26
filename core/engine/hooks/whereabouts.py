"""Which of the repository's work trees an agent is in, going by the folder that its hooks name."""

import os
from functools import lru_cache
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.system.git import isolated as git


class Whereabouts:
    """`home` is the work tree in which the agent was started, and `common_dir` the git folder that all share."""

    def __init__(self, home: Path, common_dir: str) -> None:
        self.home = home
        self._common_dir = common_dir
        self._is_a_work_tree = lru_cache(64)(self._ask_git)

    def work_tree_of(self, folder: str) -> Path | None:
        """None if the folder is outside the repository. A submodule belongs to the work tree that has it."""
        place = Path(os.path.realpath(folder.replace("\0", "")))
        for top in (place, *place.parents):
            if top == self.home or (os.path.exists(top / ".git") and self._is_a_work_tree(top)):
                return top
        return None

    def _ask_git(self, top: Path) -> bool:
        try:
            return git.locate(str(top)).common_dir == self._common_dir
        except EXPECTED:
            return False
