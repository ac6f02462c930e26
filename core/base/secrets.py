"""Keeping secrets out of what leaves the private state folder: pages, reports, patches and commit messages."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Delta
from sssf.core.base.text import encode

HIDDEN = "[secret]"
_START = 4
_NAME = r"(?:secret|token|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|private[_-]?key|credential)"
_SECRET_NAME = regex(rf"{_NAME}|webhook|(?:^|[_.-])(?:key|pass|pwd|pat|auth|dsn|cookie)$", re.IGNORECASE)
_ASSIGNMENT = regex(r"""\s*+(?:export\s++|-\s++)?["']?([\w.-]++)["']?\s*+[=:](?!//|=*$)\s*+(.*)""")
_IN_A_URL = regex(r"(://[^\s/:@]{0,100}:)([^\s/@]{1,200})(?=@)")
_RANDOM_LOOKING = regex(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=_-]{20,}")
# A word, a small number or a path is not worth hiding, and hiding it would garble all that mentions it.
_ORDINARY = regex(r".{0,5}|[A-Za-z]{1,11}|[\d.]{1,7}|[~.]{0,2}/[\w.-]+/[\w./-]*|\$\{?\w+\}?|<.*>")
_NOT_A_WORD = r"(?![a-z]{1,16}(?![\w-]))"
# Each is replaced but for its first group.
_SHAPES = [
    regex(r"()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)", re.DOTALL),
    regex(r"()\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|hf_|AIza)[\w-]{20,}"),
    regex(r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    regex(r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    _IN_A_URL,
    regex(rf"(\bBearer ){_NOT_A_WORD}[\w.~+/=-]{{12,}}"),
    regex(rf"""((?:{_NAME.upper()})S?=["']?)[^\s"'$;]{{4,}}"""),
    regex(rf"""(--[a-z-]{{0,30}}{_NAME}(?:=| {_NOT_A_WORD})["']?)[^\s"'$;-][^\s"';]{{3,}}"""),
    regex(rf"""({_NAME}["']?\s*+[=:]\s*+["'])[^\s"']{{8,}}+(?=["'])""", re.IGNORECASE),
]


def _settings_in(secret_file: str) -> Iterator[tuple[str, str]]:
    """The names and values in a file such as `.env`. A line that sets nothing, as in a key, is a value with no name."""
    for line in secret_file.removeprefix("\ufeff").splitlines():
        if not line.lstrip().startswith("-----"):
            line = line.lstrip("# \t")
            name, value = found.groups() if (found := _ASSIGNMENT.fullmatch(line)) else ("", line)
            yield name, value.partition(" #")[0].strip().rstrip(",").strip("\"'")


def _credentials(name: str, value: str) -> Iterator[str]:
    found = [password for _, password in _IN_A_URL.findall(value)]
    if _SECRET_NAME.search(name):
        found += [value, *(line.strip() for line in value.splitlines() if not line.startswith("-----"))]
    return (each for each in found if not _ORDINARY.fullmatch(each))


def credentials_in(secret_file: str) -> Iterator[str]:
    """The values that are plainly secret, by their names or their looks. `HOST=localhost` is not among them."""
    for name, value in _settings_in(secret_file):
        yield from _credentials(name, value)
        if _RANDOM_LOOKING.fullmatch(value):
            yield value


def named_credentials_in(settings: str) -> Iterator[str]:
    """Those whose names say what they are. Any other that looks random may be a mere id."""
    return (each for name, value in _settings_in(settings) for each in _credentials(name, value))


def values_in(secret_file: str) -> Iterator[str]:
    """Every value that is not trivial. This suits a page, where hiding too much does little harm."""
    settings = _settings_in(re.sub(r"(?m)^[ \t]*#[^=\n]*$", "", secret_file.removeprefix("\ufeff")))
    return (value for name, value in settings if len(value) >= (_START if _SECRET_NAME.search(name) else 8))


def _digest(value: str) -> str:
    return hashlib.blake2b(encode(value), digest_size=12).hexdigest()


class Secrets:
    """The secrets that a run knows of.

    Each is kept as a fingerprint: its length, its digest and its first characters. So a later command can find it in
    a text, although no record has the value itself. A secret file is kept as its blob id, to know its copies by.
    """

    def __init__(self, fingerprints: Iterable[str] = ()) -> None:
        self.fingerprints: set[str] = set()
        self._digests: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        for fingerprint in fingerprints:
            self._keep(fingerprint)

    def _keep(self, fingerprint: str) -> None:
        self.fingerprints.add(fingerprint)
        if ":" in fingerprint:
            length, digest, start = fingerprint.split(":", 2)
            self._digests[start][int(length)].add(digest)

    def add(self, values: Iterable[str]) -> Self:
        for value in values:
            self._keep(f"{len(value)}:{_digest(value)}:{value[:_START]}")
        return self

    def add_environment(self, environment: Mapping[str, str]) -> Self:
        variables = ((name, value) for name, value in environment.items() if name not in ("PWD", "OLDPWD"))
        return self.add(each for name, value in variables for each in _credentials(name, value))

    def add_file(self, oid: str) -> None:
        self._keep(oid)

    def has_file_in(self, delta: Delta) -> bool:
        """Whether either side is a copy of a secret file."""
        return any(entry and entry.oid in self.fingerprints for entry in (delta.old, delta.new))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for start, by_length in self._digests.items():
            position = -1
            while (position := text.find(start, position + 1)) >= 0:
                for length, digests in by_length.items():
                    if _digest(text[position : position + length]) in digests:
                        yield position, position + length

    def are_in(self, text: str) -> bool:
        return any(self._spans(text))

    def hide(self, text: str) -> str:
        """Call it before cutting a text short, since part of a secret cannot be recognised."""
        parts = []
        done = 0
        for start, end in sorted(self._spans(text)):
            if start >= done:
                parts += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join([*parts, text[done:]]) if parts else text

    def hide_within(self, data: Any) -> Any:
        """A copy of plain data, with the secrets hidden in each of its texts."""
        if isinstance(data, dict):
            return {key: self.hide_within(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.hide_within(item) for item in data]
        return self.hide(data) if isinstance(data, str) else data

    def hide_with_lookalikes(self, text: str) -> str:
        """Also hides whatever has the shape of a well-known credential, such as a token typed into a request."""
        text = self.hide(text)
        for shape in _SHAPES:
            text = shape.sub(rf"\1{HIDDEN}", text)
        return text
