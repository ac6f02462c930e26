"""What made one version of a file: the prompt, the tool call and the program."""

from collections.abc import Callable
from dataclasses import dataclass

from sssf.core.base.model.change import Author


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
