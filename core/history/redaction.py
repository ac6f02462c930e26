"""Taking secrets out of text that will leave this machine."""

import re
from collections.abc import Iterable, Iterator, Mapping

HIDDEN = "[secret]"
_SHORTEST = 8
_SHORTEST_NAMED = 4
_NAME = r"(?:secret|token|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|private[_-]?key|credential)"
_SECRET_NAME = re.compile(rf"{_NAME}|_key$|_pass$", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?["']?([\w.-]+)["']?\s*[=:]\s*(.*)""")
# Each is replaced but for its first group.
_SHAPES = [
    re.compile(r"()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)", re.DOTALL),
    re.compile(r"()\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|hf_|AIza)[\w-]{20,}"),
    re.compile(r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    re.compile(r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
    re.compile(r"(://[^\s/:@]{1,100}:)[^\s/@]{1,200}(?=@)"),
    re.compile(r"(\bBearer )[\w.~+/=-]{12,}"),
    re.compile(rf"""((?:{_NAME.upper()})S?=["']?)[^\s"'$;]{{4,}}"""),
    re.compile(rf"""(--[a-z-]{{0,30}}{_NAME}[= ]["']?)[^\s"'$;-][^\s"';]{{3,}}"""),
    re.compile(rf"""({_NAME}["']?\s*[=:]\s*["'])[^\s"']{{8,}}(?=["'])""", re.IGNORECASE),
]


def values_in(secret_file: str) -> Iterator[str]:
    """What to hide of a file such as `.env` or a key: each value, or each line that is not an assignment."""
    for line in secret_file.removeprefix("\ufeff").splitlines():
        if line.lstrip().startswith(("#", "-----")):
            continue
        name, value = found.groups() if (found := _ASSIGNMENT.fullmatch(line)) else ("", line)
        value = value.partition(" #")[0].strip().rstrip(",").strip("\"'")
        if len(value) >= (_SHORTEST_NAMED if _SECRET_NAME.search(name) else _SHORTEST):
            yield value
        elif len(line.strip()) >= _SHORTEST:
            yield line.strip()


def values_of(environment: Mapping[str, str]) -> Iterator[str]:
    return (value for name, value in environment.items() if _SECRET_NAME.search(name) and len(value) >= _SHORTEST)


class Redactor:
    """Hides the values that it is given, and whatever has the shape of a well-known credential."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = sorted(set(values), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        for shape in _SHAPES:
            text = shape.sub(rf"\1{HIDDEN}", text)
        return text
