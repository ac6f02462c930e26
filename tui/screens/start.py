"""Starting a task: picking a workflow or an interactive agent, and typing a request."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from sssf.core.api import live
from sssf.core.api.setup import WorkflowOutline, workflow_outlines
from sssf.core.base.protocol.requests import CLIS, Interactive, RunRequest, Workflow
from sssf.core.config.loading import Config
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.footer import ShownKey
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.prose import Page, hanging
from sssf.tui.widgets.rows import RowList


class Starter(NamedTuple):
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
        self._starters = RowList[Starter]("workflows", "Workflows and agents", lambda starter: starter, self._draw)
        self._request = Input(placeholder="What should be done?", id="request", compact=True)
        self._request.border_title = "Request"
        self._in_worktree = bool(live.live_runs(config.root))

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield Container(self._starters, self._steps, id="choice")
        yield self._request
        yield from self.footer()

    def on_mount(self) -> None:
        workflows = [Starter(outline.name, outline) for outline in workflow_outlines(self._config)]
        self._starters.set_rows([*workflows, *(Starter(cli) for cli in CLIS if shutil.which(cli))])
        self._starters.focus()
        self._steps.show(self._describe)

    @on(Lines.Moved)
    def _describe_again(self) -> None:
        self._steps.rewrite()

    def _header(self, width: int) -> Text:
        left = joined((" NEW TASK ", self.palette.badge("accent")), f" {self._config.root.name}")
        where = "in a worktree of its own" if self._in_worktree else "in this checkout"
        return spread(left, plain(f" {where} ", self.palette.style("accent", bold=True)), width)

    def advice(self) -> Text:
        starter = self._starters.selected
        if not self._request.has_focus:
            text = "Pick one, and press enter."
        elif starter and not starter.outline:
            text = "Type a first prompt, or none, and press enter to start."
        else:
            text = "Type the request, and press enter to start."
        if not self._config.path:
            text += " `sssf init` writes a config."
        return plain(text, self.palette.style("muted"))

    def own_handlers(self) -> Handlers:
        return {
            "worktree": Handler(
                self._toggle_worktree, label=lambda: "this checkout" if self._in_worktree else "own worktree"
            ),
            "open": Handler(self._open, label=lambda: "start" if self._request.has_focus else None),
            "back": Handler(lambda: self._starters.focus() if self._request.has_focus else self.close()),
        }

    def footer_keys(self) -> tuple[Text, list[ShownKey]]:
        """While the request is being typed, letters go into it."""
        prefix, keys = super().footer_keys()
        return prefix, [key for key in keys if not self._request.has_focus or key.action in ("open", "next_pane")]

    def _draw(self, starter: Starter, width: int) -> Text:
        note = ""
        if not starter.outline:
            note = " interactive"
        elif starter.outline.is_own:
            note = " yours"
        return spread(plain(starter.name), plain(note, self.palette.style("muted")), width)

    def _describe(self, width: int) -> Iterator[Text]:
        if not (starter := self._starters.selected):
            return
        if not starter.outline:
            yield plain(f"Talk to {starter.name} as you always do, with the live diff beside it.")
            return
        column = max((len(name) for name, _ in starter.outline.steps), default=0)
        for name, job in starter.outline.steps:
            label = plain(f"{name:{column}}  ", self.palette.style(bold=True))
            yield from hanging(label, job, width, self.palette.style("muted"))

    def _toggle_worktree(self) -> None:
        self._in_worktree = not self._in_worktree

    def _open(self) -> None:
        if self._request.has_focus:
            self._start()
        else:
            self._request.focus()

    @on(Input.Submitted)
    def _start(self) -> None:
        if not (starter := self._starters.selected):
            return
        text = self._request.value
        request: RunRequest = Workflow(workflow=starter.name, request=text)
        if not starter.outline:
            # The CLI would take a prompt that begins with a dash for an option.
            prompt = f" {text}" if text.startswith("-") else text
            request = Interactive(command=(starter.name, prompt) if text.strip() else (starter.name,), cli=starter.name)
        config = self._config
        file = str(config.path) if config.path else None
        self.supervisor.start(replace(request, folder=str(config.root), config_file=file, worktree=self._in_worktree))
