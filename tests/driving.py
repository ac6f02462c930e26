"""Driving the real app with Pilot: press keys, wait for the screen, and read it."""

import asyncio
import time
from contextlib import asynccontextmanager

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol.requests import AgentChoice, Exec, Workflow
from sssf.tui.app import Supervisor
from sssf.tui.textual_private import drawn_lines

# Shell that waits until the test calls `go`.
HOLD = "until [ -e $OUT/go ]; do sleep 0.02; done; rm $OUT/go"


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in drawn_lines(self.app.screen))

    @property
    def status(self):
        return self.app.handle.state.report.exit_status

    async def ends(self):
        await self.until(lambda: self.app.handle.state.is_over)

    async def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def sees(self, *words):
        await self.until(lambda: all(each in self.text for each in words))

    async def misses(self, words):
        await self.until(lambda: words not in self.text)

    async def press(self, *keys, sees=None):
        """As a person would: not before there has been time to see what the screen shows."""
        await self.until(lambda: getattr(self.app.screen, "is_steady", True))
        await self.pilot.press(*keys)
        if sees:
            await self.sees(sees)

    async def enter(self, text, sees=None):
        await self.press(*text, "enter", sees=sees)

    async def click(self, words):
        await self.sees(words)
        y, line = next((y, line) for y, line in enumerate(self.text.split("\n")) if words in line)
        await self.pilot.click(offset=(line.index(words), y))


@asynccontextmanager
async def opened(config, first, size=(120, 40)):
    app = Supervisor(config, first)
    try:
        async with app.run_test(size=size) as pilot:
            yield Driver(app, pilot)
    finally:
        if app.handle:
            app.handle.on_events(None)
            app.handle.stop()
            app.handle.close()


def running(request, size=(120, 40)):
    return opened(None, lambda app: app.show_run(RunHandle.start(request, attended=True)), size)


def executing(repo, script, agent="coder", size=(120, 40), witness=None, **settings):
    choice = AgentChoice(name=agent, **settings)
    return running(Exec(command=("bash", "-c", script), agent=choice, folder=str(repo.root), witness=witness), size)


def in_workflow(repo, name, size=(120, 40)):
    return running(Workflow(workflow=name, request="do it", run_id="r1", folder=str(repo.root)), size)


def go(repo):
    repo.write("../go", "")
