from driving import opened

from sssf.core.config.loading import Config
from sssf.tui.screens.outbox import OutboxScreen


async def test_a_run_s_records_are_flushed_together(repo):
    repo.exec("touch lib/a lib/b lib/c", "coder", "--outbox")
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(OutboxScreen(config))) as ui:
        await ui.sees("3 queued")
        await ui.press("a", sees="left behind")
        await ui.press("j", "A", sees="Flush 2 records of run")
        await ui.press("y", sees="(0 queued)")
    assert repo.has("lib/b") and repo.has("lib/c")
