"""Importing pyghostty without having it parse its C header, which would be a third of a conversation's start.

setup.py has cffi write the parsed header to `_parsed_header.py`. In a tree that was never built, pyghostty parses it.
"""

import importlib
import sys
from types import SimpleNamespace
from typing import Any


def load_pyghostty() -> Any:
    """Its `core` module, which also has the C interface."""
    try:
        parsed = importlib.import_module(f"{__package__}._parsed_header").ffi
    except ModuleNotFoundError:
        return importlib.import_module("pyghostty.core")
    methods = {name: getattr(parsed, name) for name in dir(parsed) if not name.startswith("_")}
    real_cffi = sys.modules.get("cffi")
    stand_in: Any = SimpleNamespace(FFI=lambda: SimpleNamespace(cdef=lambda header: None, **methods))
    sys.modules["cffi"] = stand_in
    try:
        return importlib.import_module("pyghostty.core")
    finally:
        del sys.modules["cffi"]
        if real_cffi:
            sys.modules["cffi"] = real_cffi
