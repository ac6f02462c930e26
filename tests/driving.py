"""Driving the real app with Pilot: press keys, wait for the screen, and read it."""

import asyncio
import time
from contextlib import asynccontextmanager

from sssf.core.config.loading import Config
from sssf.core.workflow.interpreter import run_job
from sssf.core.workflow.single import exec_job
from sssf.tui.app import Supervisor

# Shell that waits until the test calls `go`.
HOLD = "until [ -e $OUT/go ]; do sleep 0.02; done; rm $OUT/go"


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def status(self):
        return self.app.session.report.exit_status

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
        if app.session:
            app.session.end()


def running(config, job, size=(120, 40)):
    return opened(config, lambda app: app.start(job), size)


def executing(repo, script, agent="coder", size=(120, 40), **settings):
    config = Config.load(repo.root)
    chosen = config.agent(agent).model_copy(update=settings)
    return running(config, exec_job(config, chosen, ["bash", "-c", script], repo.root), size)


def in_workflow(repo, name, size=(120, 40)):
    config = Config.load(repo.root)
    return running(config, run_job(config, name, "do it", run_id="r1"), size)


def go(repo):
    repo.write("../go", "")
