"""Starting a task: picking a workflow or an interactive agent, and typing a request."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from sssf.core.api import live
from sssf.core.api.setup import Config, WorkflowOutline, workflow_outlines
from sssf.core.base.protocol.requests import CLIS, Interactive, RunRequest, Workflow
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.widgets.prose import Page, hanging
from sssf.tui.widgets.rows import RowList


class Way(NamedTuple):
    """A workflow or, with no `outline`, the agent CLI of this name."""

    name: str
    outline: WorkflowOutline | None = None


class StartScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.START
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config
        self._steps = Page("steps", "Phases")
        self._steps.can_focus = False
        self._ways = RowList[Way]("workflows", "Workflows and agents", lambda way: way, self._draw)
        self._request = Input(placeholder="What should be done?", id="request", compact=True)
        self._request.border_title = "Request"
        self._in_worktree = bool(live.live_runs(config.root))

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield Container(self._ways, self._steps, id="choice")
        yield self._request
        yield from self.footer()

    def on_mount(self) -> None:
        workflows = [Way(outline.name, outline) for outline in workflow_outlines(self._config)]
        self._ways.set_rows([*workflows, *(Way(cli) for cli in CLIS if shutil.which(cli))])
        self._ways.focus()
        self._steps.show(self._describe)

    def on_lines_moved(self) -> None:
        self._steps.rewrite()

    def _header(self, width: int) -> Text:
        left = joined((" NEW TASK ", self.palette.badge("accent")), f" {self._config.root.name}")
        where = "in a worktree of its own" if self._in_worktree else "in this checkout"
        return spread(left, plain(f" {where} ", self.palette.style("accent", bold=True)), width)

    def advice(self) -> Text:
        way = self._ways.selected
        if not self._request.has_focus:
            text = "Pick one, and press enter."
        elif way and not way.outline:
            text = "Type a first prompt, or none, and press enter to start."
        else:
            text = "Type the request, and press enter to start."
        if not self._config.path:
            text += " `sssf init` writes a config."
        return plain(text, self.palette.style("muted"))

    def label(self, action: actions.Action) -> str:
        if self._request.has_focus:
            # Letters go into the request.
            return {"open": "start", "next_pane": action.label}.get(action.id, "")
        if action.id == "worktree":
            return "this checkout" if self._in_worktree else "own worktree"
        return super().label(action)

    def _draw(self, way: Way, width: int) -> Text:
        note = ""
        if not way.outline:
            note = " interactive"
        elif way.outline.is_own:
            note = " yours"
        return spread(plain(way.name), plain(note, self.palette.style("muted")), width)

    def _describe(self, width: int) -> Iterator[Text]:
        if not (way := self._ways.selected):
            return
        if not way.outline:
            yield plain(f"Talk to {way.name} as you always do, with the live diff beside it.")
            return
        column = max((len(name) for name, _ in way.outline.steps), default=0)
        for name, job in way.outline.steps:
            label = plain(f"{name:{column}}  ", self.palette.style(bold=True))
            yield from hanging(label, job, width, self.palette.style("muted"))

    def do_worktree(self) -> None:
        self._in_worktree = not self._in_worktree

    def do_open(self) -> None:
        if self._request.has_focus:
            self.on_input_submitted()
        else:
            self._request.focus()

    def do_back(self) -> None:
        if self._request.has_focus:
            self._ways.focus()
        else:
            super().do_back()

    def on_input_submitted(self) -> None:
        if not (way := self._ways.selected):
            return
        text = self._request.value
        request: RunRequest = Workflow(workflow=way.name, request=text)
        if not way.outline:
            # The CLI would take a prompt that begins with a dash for an option.
            prompt = f" {text}" if text.startswith("-") else text
            request = Interactive(command=(way.name, prompt) if text.strip() else (way.name,), cli=way.name)
        config = self._config
        file = str(config.path) if config.path else None
        self.supervisor.start(replace(request, folder=str(config.root), config_file=file, worktree=self._in_worktree))
