"""Whether a file is a build's output, by what it has in it or lies beside, where its name says nothing."""

import os
from contextlib import suppress

from sssf.core.base.lazy_regex import regex
from sssf.core.base.system.own_files import read_start

# Programs and libraries for Linux, macOS and WebAssembly, and archives of object files.
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"!<arch>\n")
_HEADER = 600
_GENERATORS = rb"configure|config\.status|automake|autoheader|aclocal|libtool|GNU Autoconf|CMake|Cython"
_SAYS_IT_IS_GENERATED = regex(
    rb"[Gg]enerated\b.{0,80}\b(?:DO NOT EDIT|by (?:" + _GENERATORS + rb"))"
    rb"|@generated|[Tt]his file (?:was|is) auto(?:matically |-)?generated"
)
# By a file's suffix, those of the sources from which it is made.
_MADE_FROM = {
    **dict.fromkeys((".bbl", ".out", ".dvi", ".nav", ".snm", ".lof", ".lot"), (".tex",)),
    ".pdf": (".tex", ".typ", ".qmd", ".Rmd"),
    ".html": (".qmd", ".Rmd", ".adoc"),
    ".js": (".ts", ".tsx", ".coffee"),
    ".css": (".scss", ".sass", ".less"),
    ".c": (".pyx",),
    ".mo": (".po",),
}


def was_compiled_again(place: str, held_at: str) -> bool:
    """Whether compiled code replaced compiled code, or an object file or `a.out` went. Git need not ignore it."""
    with suppress(OSError):
        if os.path.lexists(place):
            return _is_compiled(held_at) and _is_compiled(place)
        return place.endswith((".o", "/a.out")) and _is_compiled(held_at)
    return False


def _is_compiled(place: str) -> bool:
    return read_start(place, _HEADER).startswith(_COMPILED)


def is_built(place: str, held_at: str) -> bool:
    """For an ignored file that was at `place`, and can be read at `held_at`."""
    stem, suffix = os.path.splitext(place)
    sources = (f"{place}.in", *(stem + source for source in _MADE_FROM.get(suffix, ())))
    if any(map(os.path.isfile, sources)):
        return True
    with suppress(OSError):
        return _is_compiled(held_at) or bool(_SAYS_IT_IS_GENERATED.search(read_start(held_at, _HEADER)))
    return False
