"""What made one version of a file: the prompt, the tool call and the program."""

from collections.abc import Callable

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author

_SHELL_OR_CLI = regex(r"(?:\S*/)?(bash|dash|zsh|sh|claude|codex|pi)(?: -|$)")


@dataclass(frozen=True)
class Origin:
    """Each text is empty where it is not known. `command` is the line of the program that wrote the file."""

    author: Author = Author.AGENT
    prompt: str = ""
    tool_call: str = ""
    command: str = ""

    def masked(self, hide: Callable[[str], str]) -> "Origin":
        texts = (self.prompt, self.tool_call, self.command)
        return Origin(self.author, *(hide(text) if text else "" for text in texts))


def name_of_calls(calls: tuple[str, ...] | None) -> str:
    """The one tool call that could have made a change, or the words for several or for none."""
    if calls is None or len(calls) == 1:
        return calls[0] if calls else ""
    return f"cannot tell: {' or '.join(calls) or 'no call that could write it was running'}"


def program_beside(tool_call: str | None, command: str | None) -> str:
    """The program's line, for a person. An agent's CLI or its shell is only named, since the call says what it did."""
    wrapper = _SHELL_OR_CLI.match(command or "") if tool_call else None
    return wrapper[1] if wrapper else command or ""
