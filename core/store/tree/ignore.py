"""Git's ignore rules, evaluated from saved text so that they stay as they were at snapshot time."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import parent
from sssf.core.base.policy import wildcards
from sssf.core.base.text import encode

_BRACKET = regex(rb"\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]", re.DOTALL)
_TOKEN = regex(rb"\\.|\*+|%b|\[.*|." % _BRACKET.pattern, re.DOTALL)
_MEMBER = regex(rb"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb"\s",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_NEVER = b"(?!)"


class _Rule(NamedTuple):
    regex: re.Pattern[bytes]
    ignores: bool
    folders_only: bool
    anchored: bool


def _bracket(token: bytes) -> bytes:
    negated = token[1:2] in b"!^"
    inside = token[2:-1] if negated else token[1:-1]
    members = b""
    for named, low, high in _MEMBER.findall(inside):
        if named and named not in _CLASSES:
            return _NEVER
        members += _CLASSES[named] if named else b"\\x%02x" % low[-1]
        if high and high[-1] > low[-1]:
            members += b"-\\x%02x" % high[-1]
    opening = b"[^" if negated else b"["
    return b"(?!/)" + opening + members + b"]"


def _translate(glob: bytes) -> bytes:
    tokens = _TOKEN.findall(glob)
    parts = []
    position = 0
    while position < len(tokens):
        token = tokens[position]
        following = tokens[position + 1 : position + 2]
        starts_a_name = position == 0 or tokens[position - 1] == b"/"
        if token.startswith(b"**") and starts_a_name and following in ([], [b"/"]):
            parts.append(wildcards.ANY_FOLDERS if following else wildcards.ANYTHING)
            position += 1
        elif token.startswith(b"*"):
            parts.append(wildcards.WITHIN_A_NAME)
        elif token == b"?":
            parts.append("[^/]")
        elif token == b"\\" or (token.startswith(b"[") and not _BRACKET.fullmatch(token)):
            return _NEVER
        else:
            parts.append(_bracket(token).decode() if token.startswith(b"[") else f"\\x{token[-1]:02x}")
        position += 1
    return wildcards.regex_of(parts).encode()


@lru_cache(maxsize=4096)
def _rules(text: str, fold_case: bool) -> tuple[_Rule, ...]:
    """The rules of one file, last first, since the last match decides. Those that are alike are tried as one."""
    rules: list[_Rule] = []
    flags = re.DOTALL | re.IGNORECASE if fold_case else re.DOTALL
    raw_lines = encode(text.removeprefix("\ufeff")).split(b"\n")
    lines = (re.sub(rb"(\\.| ++(?!$))| +$", rb"\1", raw.removesuffix(b"\r")) for raw in raw_lines)
    patterns = (line for line in lines if line and not line.startswith(b"#"))
    for is_negated, run in groupby(patterns, lambda line: line.startswith(b"!")):
        alike = defaultdict(list)
        for line in run:
            glob = line.removeprefix(b"!").removesuffix(b"/")
            alike[line.endswith(b"/"), b"/" in glob].append(_translate(glob.removeprefix(b"/")))
        for (folders_only, anchored), sources in alike.items():
            rules.append(_Rule(re.compile(b"|".join(sources), flags), not is_negated, folders_only, anchored))
    return tuple(reversed(rules))


class IgnoreRules:
    """One repository's rules. `files` maps a folder to its .gitignore; `excludes` applies at `top`, below those."""

    def __init__(self, top: str, files: Mapping[str, str], excludes: str, fold_case: bool) -> None:
        self._top = top
        self._files = files
        self._excludes = excludes
        self._fold_case = fold_case
        self._folders = {top: False}

    def ignores(self, path: str, is_folder: bool) -> bool:
        if not is_folder:
            return self.ignores(parent(path), True) or self._matches(path, False)
        unknown = []
        while path not in self._folders:
            unknown.append(path)
            path = parent(path)
        ignored = self._folders[path]
        for folder in reversed(unknown):
            ignored = ignored or self._matches(folder, True)
            self._folders[folder] = ignored
        return ignored

    def _matches(self, path: str, is_folder: bool) -> bool:
        sources = []
        folder = path
        while folder != self._top:
            folder = parent(folder)
            if folder in self._files:
                sources.append((folder, self._files[folder]))
        name = encode(path.rpartition("/")[2])
        for folder, text in (*sources, (self._top, self._excludes)):
            relative = encode(path.removeprefix(f"{folder}/"))
            for rule in _rules(text, self._fold_case):
                if (is_folder or not rule.folders_only) and rule.regex.fullmatch(relative if rule.anchored else name):
                    return rule.ignores
        return False
