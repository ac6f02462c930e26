import pytest

pytest.importorskip("pyghostty")

from pyghostty._ffi import ffi

from sssf.core.terminal import emulator  # noqa: F401

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("name", ["bool", "size_t", "GhosttyTerminal", "GhosttyStyle", "GhosttyTerminalBellFn"])
@pytest.mark.parametrize("star", ["", "*"])
def test_a_type_that_is_looked_up_is_the_one_that_would_be_parsed(name, star):
    assert ffi.typeof(name + star) is ffi.typeof(f" {name} {star}")
