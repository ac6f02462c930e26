"""Comparing each pattern of `protected_files` and `forbidden_globs` with the tree, so that none fails in silence."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from sssf.core.base.policy.patterns import ANY_NAME, Pattern, PatternSet
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode


class Protections:
    """What the typed patterns mean in one work tree. The tree is listed only if a pattern is not the name of a path."""

    def __init__(self, root: Path, fold_case: bool) -> None:
        self._root = root
        self._fold_case = fold_case
        self._matched: dict[str, tuple[list[str], list[str]]] = {}

    @cached_property
    def _tree(self) -> tuple[list[str], list[str]]:
        """The tree's files and folders. An untracked or ignored folder is listed, but not entered."""
        listing = git.attempt("ls-files", "-z", "--cached", "--others", "--directory", cwd=self._root).stdout
        paths = decode(listing).split("\0")[:-1]
        folders: set[str] = set()
        for folder in {path.rpartition("/")[0] for path in paths}:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
        return [path for path in paths if not path.endswith("/")], sorted(folders)

    def _matches(self, text: str) -> tuple[list[str], list[str]]:
        """The files that the pattern covers, and the folders that it would cover if it ended with a slash."""
        if text not in self._matched:
            files, folders = self._tree
            as_folder = PatternSet([f"{text}/"], self._fold_case)
            self._matched[text] = (
                PatternSet([text], self._fold_case).select(files),
                [path[:-2] for path in as_folder.select([f"{folder}/{ANY_NAME}" for folder in folders])],
            )
        return self._matched[text]

    def _is_plain(self, pattern: Pattern) -> bool:
        """Whether it needs no second look. SSSF's own patterns are in most configs, whatever the tree holds."""
        exists = pattern.is_literal and os.path.lexists(self._root / pattern.glob)
        return exists or pattern.negated or pattern.glob.startswith("adws/adw_")

    def with_folders(self, text: str) -> tuple[str, ...]:
        """The pattern and, if it can only mean folders, its spelling that covers what is in them."""
        pattern = Pattern.parse(text)
        if self._is_plain(pattern) or pattern.is_literal or pattern.is_folder or text.endswith("**"):
            return (text,)
        files, folders = self._matches(text)
        has_extension = "." in pattern.glob.rpartition("/")[2][1:]
        return (text, f"{text}/") if not files and (folders or not has_extension) else (text,)

    def mistake_in(self, text: str) -> str:
        """Why the pattern cannot be what its author meant, or an empty string."""
        pattern = Pattern.parse(text)
        if self._is_plain(pattern) or not (cause := self._likely_mistake(text)) or any(self._matches(text)):
            return ""
        return f"{text!r} matches nothing: {cause}"

    def _likely_mistake(self, text: str) -> str:
        place = Path(os.path.expanduser(text.replace("$HOME", "~")))
        if place.is_absolute() and place.resolve().is_relative_to(self._root):
            meant = os.path.relpath(place.resolve(), self._root) + ("/" if text.endswith("/") else "")
            return f"patterns start at the repository's root. Write {meant}"
        if re.match(r"~/|\$|[A-Za-z]:[/\\]|/(home|Users)/[^/]+/.", text):
            return "patterns start at the repository's root, and nothing in them is expanded."
        if re.search(r"\{.*,.*\}", text):
            return "braces are plain text. Write one pattern for each alternative."
        if text.startswith("-"):
            return "an item of a list needs a space after its dash."
        words = re.split(r"[\s,;]+", text)
        if len(words) > 1 and (re.search(r"[,;]|/\s", text) or any(map(self._stands_alone, words[1:]))):
            return f"it is read as one pattern. Write a list: [{', '.join(map(repr, filter(None, words)))}]"
        if text.startswith("^") or text.endswith("$"):
            return "this is no regular expression. Use * and **."
        if text.startswith(("'", '"', "`")):
            return "its quotes are part of the pattern."
        if not self._fold_case and (found := self._in_other_case(text)):
            return f"capitals count here, and the tree has {found}"
        return ""

    def _stands_alone(self, word: str) -> bool:
        return word.startswith("*") or (bool(word) and os.path.lexists(self._root / word))

    def _in_other_case(self, text: str) -> str:
        """Only a literal name is tried in another case: `**/*.PEM` may be meant for files that do not exist yet."""
        if not (pattern := Pattern.parse(text)).is_literal:
            return ""
        files, folders = self._tree
        return next((path for path in (*folders, *files) if path.lower() == pattern.glob.lower()), "")

    def doubts(self, text: str, everything: Sequence[str]) -> Iterator[str]:
        """What the pattern leaves open, if it could be read two ways. `everything` are all that apply along with it."""
        pattern = Pattern.parse(text)
        if self._is_plain(pattern):
            return
        # A path that a `!pattern` names is open on purpose.
        decided = PatternSet((each.removeprefix("!") for each in everything), self._fold_case)
        files, folders = self._matches(text)
        if folder := next((folder for folder in folders if not decided.matches(f"{folder}/{ANY_NAME}")), ""):
            advice = f'Add "{text}/" to cover the folders that it matches, or "!{folder}/" to leave this one open.'
            yield f'"{text}" covers only the files that it matches, so {folder}/ is left open. {advice}'
        if "/" not in pattern.glob and not text.startswith(("/", "./")) and not (pattern.is_literal and files):
            files, folders = self._matches(deeper := f"**/{text}")
            places = [*(f"{folder}/" for folder in folders), *files]
            if place := next((p for p in places if not decided.matches(p + ANY_NAME * p.endswith("/"))), ""):
                advice = f'Write "{deeper}" for every folder, or "/{text}" for the root alone.'
                yield f'"{text}" matches only at the root, so {place} is left open. {advice}'
                return
        if pattern.is_literal and (near := self._near_name(pattern.glob)):
            yield f'"{text}" matches nothing yet, and {near} is left open. Did you mean "{near}"?'

    def _near_name(self, path: str) -> str:
        """An existing path that differs from this one by a slip in the first name that is missing."""
        found = self._root
        for name in path.split("/"):
            if not os.path.lexists(found / name):
                names = os.listdir(found) if found.is_dir() and os.access(found, os.R_OK) else []
                if not (near := difflib.get_close_matches(name, names, 1, 0.85)):
                    return ""
                name = near[0]
            found /= name
        return str(found.relative_to(self._root))
