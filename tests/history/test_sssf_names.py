"""SSSF's places stay in a breach's stored limits, and are shown only for a breach among them."""

import pytest
from driving import opened

from sssf.core.api.history import Past
from sssf.core.config.loading import Config
from sssf.tui.screens.history.screen import HistoryScreen


def told_after(repo, script):
    """What the run printed, and each later telling of it."""
    result = repo.sssf("exec", "--headless", "--", "sh", "-c", script)
    assert result.status == 3
    later = [
        repo.sssf(*command).out for command in (("show", "last"), ("show", "last", "--markdown"), ("wait", "last"))
    ]
    return [result.err, *later]


@pytest.mark.parametrize(
    ("config", "scope"),
    [
        ("defaults: {}", "barred from sssf's config, guarded files and git's own state"),
        ("defaults: {forbidden_globs: [secrets/]}", "barred from ['secrets/']"),
    ],
)
def test_a_breach_elsewhere_does_not_name_them(repo, config, scope):
    repo.configure(config)
    for text in told_after(repo, "echo >> sssf.config.yaml"):
        assert scope in text and "adws" not in text
    [(stored,)] = repo.query("SELECT payload_json FROM events WHERE name = 'permission_breach'")
    assert '"adws/adw_modules/"' in stored


def test_a_breach_among_them_names_them(repo):
    repo.configure("defaults: {}")
    for text in told_after(repo, "mkdir adws; echo > adws/adw_plan.py"):
        assert "'adws/adw_modules/'" in text


@pytest.mark.parametrize(("path", "is_named"), [("sssf.config.yaml", False), ("adws/adw_plan.py", True)])
async def test_the_history_screen_does_likewise(repo, path, is_named):
    repo.write("adws/adw_plan.py", "")
    repo.configure("defaults: {}")
    assert repo.sssf("exec", "--headless", "--", "sh", "-c", f"echo >> {path}").status == 3
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(HistoryScreen(Past.of(config))), (200, 40)) as ui:
        await ui.sees("Boundary: agent could write anything not protected")
        assert ("adws/adw_modules/" in ui.text) == is_named
