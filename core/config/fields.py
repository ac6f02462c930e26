"""The kinds of value that a config holds, each read in the forms that people type."""

import difflib
import math
import re
import shlex
import unicodedata
from typing import Annotated, Any

from sssf.core.base.lazy_regex import regex
from sssf.core.base.policy.patterns import Pattern
from sssf.core.config.section import After, Before

VARIABLES = ("prompt", "previous_envelope", "context_handoff_dir")
VARIABLE = regex(rf"\{{\{{\s*({'|'.join(VARIABLES)})\s*\}}\}}", re.IGNORECASE)


def template(text: str, holds_the_request: bool = False) -> str:
    """Refuses a prompt that lacks a variable but has a slip of it. Any other braces are the prompt's own text."""
    lacking = set(VARIABLES) - set(map(str.lower, VARIABLE.findall(text)))
    for found in re.finditer(r"\{(\{?)\s*+([\w .-]{4,30})\}\}?", text):
        name = found[2].strip().lower()
        # A system prompt may well quote code that has `{prompt}` or `{{ request }}` in it.
        if holds_the_request and found[1] and name in ("request", "task", "input"):
            name = "prompt"
        if (found[1] or holds_the_request) and (meant := difflib.get_close_matches(name, lacking, 1, 0.8)):
            raise ValueError(f"{found[0]} would not be filled in. Write {{{{{meant[0]}}}}}")
    return text


def composed(name: str) -> str:
    """An accent may be saved as a character of its own, and the name is still the same."""
    return unicodedata.normalize("NFC", name)


def as_list(value: Any) -> Any:
    if value is None:
        return []
    return [value] if isinstance(value, str) else value


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def pattern(text: str) -> str:
    Pattern.parse(text)
    if text.strip().startswith(("“", "‘")):
        raise ValueError(f'{text} has curly quotes, which would be part of the pattern. Use straight ones: "..."')
    return text.strip()


def _name(text: str) -> str:
    unmarked = "".join(letter for letter in text if not unicodedata.category(letter).startswith("M"))
    if not re.fullmatch(r"\w[\w.+ -]{0,79}", unmarked):
        raise ValueError(f"{text!r} cannot be a name: use letters, digits, _, . and -")
    return composed(text)


def _tools(value: Any) -> Any:
    """Commas and spaces part the tools, except within brackets: `Read, Bash(git diff:*)` is two."""
    if not isinstance(value, str):
        return value
    tools = [""]
    depth = 0
    for letter in value:
        if letter == "(":
            depth += 1
        elif letter == ")" and depth:
            depth -= 1
        if not depth and (letter == "," or letter.isspace()):
            tools.append("")
        else:
            tools[-1] += letter
    if depth:
        raise ValueError(f"{tools[-1]!r} has a bracket that is never closed")
    return [tool for tool in tools if tool]


def _variables(values: dict[str, str | None]) -> dict[str, str | None]:
    for name, value in values.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"{name!r} cannot be set as a variable. Write `NAME: value`, with no NUL character")
    return values


def _amount(number: float) -> float:
    if not 0 <= number < math.inf:
        raise ValueError(f"should be a finite number greater than or equal to 0, not {number}")
    return number


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


Texts = Annotated[tuple[str, ...], Before(as_list)]
Patterns = Annotated[tuple[Annotated[str, After(pattern)], ...], Before(as_list)]
Name = Annotated[str, After(_name)]
Template = Annotated[str, After(lambda text: template(text))]
Reference = Annotated[str, After(composed)]
Word = Annotated[str, Before(lowered)]
Tools = Annotated[tuple[str, ...] | None, Before(_tools)]
Argv = Annotated[tuple[str, ...], Before(_words)]
# None unsets one.
Variables = Annotated[dict[str, str | None], After(_variables)]
Amount = Annotated[float, After(_amount)]
Count = Annotated[int, After(_amount)]
