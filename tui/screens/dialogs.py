"""Small questions, and the help."""

from collections.abc import Iterator

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from sssf.tui import actions
from sssf.tui.shell import shell_of
from sssf.tui.widgets.lines import plain, spread
from sssf.tui.widgets.prose import Page, hanging
from sssf.tui.widgets.rows import RowList

# What to show, what to show on the right, and the answer.
Choice = tuple[str, str, str]


def _box(title: str, classes: str = "") -> Vertical:
    box = Vertical(classes=f"dialog {classes}")
    box.border_title = plain(title)
    return box


class Confirm(ModalScreen[bool]):
    BINDINGS = [("y,Y", "answer(True)"), ("n,N,escape,q,ctrl+c", "answer(False)")]
    AUTO_FOCUS = ""

    def __init__(self, question: str, *details: str) -> None:
        super().__init__()
        self._question = question
        self._details = details

    def compose(self) -> ComposeResult:
        with _box(self._question):
            for line in self._details:
                yield Static(plain(line))
            with Vertical(classes="answers"):
                yield Button("y  yes", id="yes", compact=True)
                yield Button("n  no", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")

    def action_answer(self, answer: bool) -> None:
        self.dismiss(answer)


class Quit(ModalScreen[str | None]):
    """The answer is "detach", "end" or None."""

    BINDINGS = [("d,D", "answer('detach')"), ("y,Y", "answer('end')"), ("n,N,escape,q,ctrl+c", "answer('stay')")]
    AUTO_FOCUS = ""

    def __init__(self, question: str, details: list[str], can_detach: bool) -> None:
        super().__init__()
        self._question = question
        self._details = details
        self._can_detach = can_detach

    def compose(self) -> ComposeResult:
        with _box(self._question):
            yield from map(Static, self._details)
            if self._can_detach:
                yield Static("Or detach: the run goes on, and `sssf attach` opens it again.", classes="hint")
            with Vertical(classes="answers"):
                yield Button("y  yes, end it", id="end", compact=True)
                if self._can_detach:
                    yield Button("d  detach", id="detach", compact=True)
                yield Button("n  no", id="stay", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_answer(str(event.button.id))

    def action_answer(self, answer: str) -> None:
        if answer != "detach" or self._can_detach:
            self.dismiss(None if answer == "stay" else answer)


class Ask(ModalScreen[str | None]):
    BINDINGS = [("escape", "cancel")]

    def __init__(self, title: str, hint: str, value: str = "") -> None:
        super().__init__()
        self._title = title
        self._hint = hint
        self._value = value

    def compose(self) -> ComposeResult:
        with _box(self._title):
            yield Input(self._value, compact=True)
            yield Static(plain(self._hint), classes="hint")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())

    def action_cancel(self) -> None:
        self.dismiss(None)


class Choose(ModalScreen[str | None]):
    """Typing narrows the list."""

    BINDINGS = [("escape", "cancel"), ("down", "move(1)"), ("up", "move(-1)")]

    def __init__(self, title: str, choices: list[Choice]) -> None:
        super().__init__()
        self._title = title
        self._choices = choices
        self._list = RowList[Choice]("choices", "", lambda choice: choice[2], self._draw, "Nothing matches.")
        self._list.can_focus = False

    def _draw(self, choice: Choice, width: int) -> Text:
        return spread(plain(choice[0]), plain(f" {choice[1]}", self._list.palette.style("accent")), width)

    def compose(self) -> ComposeResult:
        with _box(self._title):
            yield Input(placeholder="Type to narrow the list", compact=True)
            yield self._list

    def on_mount(self) -> None:
        self._list.styles.height = min(len(self._choices), 14)
        self._list.set_rows(self._choices)

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        found = [choice for choice in self._choices if all(word in choice[0].lower() for word in words)]
        self._list.set_rows(found, keep=False)

    def on_input_submitted(self) -> None:
        self.dismiss(self._list.selected[2] if self._list.selected else None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._list:
            self.on_input_submitted()

    def action_move(self, lines: int) -> None:
        self._list.move(lines)

    def action_cancel(self) -> None:
        self.dismiss(None)


class Help(ModalScreen[None]):
    BINDINGS = [
        ("escape,q,question_mark", "close"),
        ("j,down", "move(1)"),
        ("k,up", "move(-1)"),
        ("space,pagedown", "move(10)"),
        ("pageup", "move(-10)"),
    ]

    def __init__(self, scope: str) -> None:
        super().__init__()
        self._scope = scope
        self._page = Page("help")

    def compose(self) -> ComposeResult:
        with _box("Keys (j and k scroll, esc closes)", "tall"):
            yield self._page

    def on_mount(self) -> None:
        self._page.show(self._write)

    def _write(self, width: int) -> Iterator[Text]:
        app = shell_of(self)
        for action in actions.of(self._scope):
            keys = " ".join(actions.shown(app.preferences.keys[action.id]))
            yield from hanging(plain(f"{keys:>14}  ", app.palette.style("accent", bold=True)), action.help, width)

    def action_move(self, lines: int) -> None:
        self._page.move(lines)

    def action_close(self) -> None:
        self.dismiss()
