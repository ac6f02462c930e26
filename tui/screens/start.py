"""Picking a workflow and typing a request."""

from collections.abc import Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from sssf.core.api.setup import Config, workflow_outlines
from sssf.core.protocol.requests import Workflow
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.widgets.prose import Page, hanging
from sssf.tui.widgets.rows import RowList


class StartScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.START
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config, self._steps = config, Page("steps", "Phases")
        self._workflows = RowList[str]("workflows", "Workflows", str, self._draw)
        self._request = Input(placeholder="What should be done?", id="request", compact=True)
        self._request.border_title = "Request"
        self._steps.can_focus = False

    def compose(self) -> ComposeResult:
        yield Bar(
            "header", lambda width: joined((" sssf ", self.palette.badge("accent")), f" {self._config.root.name}")
        )
        yield Container(self._workflows, self._steps, id="choice")
        yield self._request
        yield from self.footer()

    def on_mount(self) -> None:
        self._workflows.set_rows(list(self._config.workflows))
        self._workflows.focus()
        self._steps.show(self._describe)

    def on_lines_moved(self) -> None:
        self._steps.rewrite()

    def advice(self) -> Text:
        text = (
            "Type the request, and press enter to start."
            if self._request.has_focus
            else "Pick a workflow, and press enter."
        )
        return plain(text + " `sssf init` writes a config." * (not self._config.path), self.palette.style("muted"))

    def label(self, action: actions.Action) -> str:
        return "start" if action.id == "open" and self._request.has_focus else action.label

    def _draw(self, name: str, width: int) -> Text:
        return spread(
            plain(name), plain(" yours" * (name in self._config.settings.workflows), self.palette.style("muted")), width
        )

    def _describe(self, width: int) -> Iterator[Text]:
        steps = next(each.steps for each in workflow_outlines(self._config) if each.name == self._workflows.selected)
        column = max(len(name) for name, _ in steps)
        for name, job in steps:
            label = plain(f"{name:{column}}  ", self.palette.style(bold=True))
            yield from hanging(label, job, width, self.palette.style("muted"))

    def do_open(self) -> None:
        self.on_input_submitted() if self._request.has_focus else self._request.focus()

    def do_back(self) -> None:
        self._workflows.focus()

    def on_input_submitted(self) -> None:
        config = self._config
        request = Workflow(
            workflow=self._workflows.selected or "",
            request=self._request.value,
            folder=str(config.root),
            config_file=str(config.path) if config.path else None,
        )
        self.supervisor.start(request)
