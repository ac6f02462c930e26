import subprocess
import sys

import pytest

pytest.importorskip("pyghostty")

SCRIPT = """
import sys
from sssf.core.terminal.emulator import Emulator
emulator = Emulator(20, 2, print, print)
emulator.feed(b"1\\r\\n2\\r\\n3\\r\\n4")
emulator.scroll(-1)
print(emulator.top_line, emulator.frame().scrolled, "cffi.cparser" in sys.modules)
import cffi
print(cffi.FFI.__name__)
"""
NEVER_BUILT = "import sys; sys.modules['sssf.core.terminal._parsed_header'] = None"


@pytest.mark.parametrize(("start", "parses"), [("", False), (NEVER_BUILT, True)], ids=["built", "never built"])
def test_the_header_is_parsed_only_if_the_build_has_not_done_so(start, parses):
    output = subprocess.check_output([sys.executable, "-c", start + SCRIPT], text=True)
    assert output.split() == ["1", "1", str(parses), "FFI"]
