"""Textual's private names: each still does its job, and only one module uses any."""

import ast
import inspect
from pathlib import Path

import pytest
import textual.screen
from textual.widgets import Static

from sssf.tui import textual_private
from sssf.tui.textual_private import PrivateApp, XTermParser, drawn_lines, key_of_character, keys_of_sequence

pytestmark = pytest.mark.quick


def test_keys_are_named_and_parsed():
    assert key_of_character("?") == "question_mark"
    assert [key.key for key in keys_of_sequence(XTermParser(), "\x1b[A")] == ["up"]
    assert [key.key for key in keys_of_sequence(XTermParser(), "b", alt=True)] == ["alt+b"]


async def test_the_screen_can_be_read_and_a_crash_is_kept():
    app, failure = PrivateApp(), ValueError("on purpose")

    def fail():
        raise failure

    with pytest.raises(ValueError, match="on purpose"):
        async with app.run_test() as pilot:
            await app.mount(Static("hello"))
            await pilot.pause()
            assert drawn_lines(app.screen)[0].startswith("hello") and app.terminal_driver
            app.call_later(fail)
            await pilot.pause()
    assert app.crash is failure


def test_the_rest_between_frames_can_be_shortened(monkeypatch):
    monkeypatch.setattr("textual.screen.UPDATE_PERIOD", 1)
    textual_private.paint_sooner()
    assert textual.screen.UPDATE_PERIOD < 1 / 60
    assert "UPDATE_PERIOD" in inspect.getsource(textual.screen.Screen)


def test_no_other_module_uses_one():
    """A private name that tui/ reads and never defines is someone else's."""
    files = [path for path in Path(textual_private.__file__).parent.rglob("*.py") if path.stem != "textual_private"]
    used, defined = set(), {"_exit", "_replace", "_asdict"}
    for node in (node for path in files for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("textual"):
            used.update(node.module.split("."), (alias.name for alias in node.names))
        elif isinstance(node, ast.Attribute):
            (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    assert {name for name in used - defined if name.startswith("_") and not name.startswith("__")} == set()
