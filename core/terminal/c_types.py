"""Looking up a C type by name, without cffi's parser.

For each type that is named in a string, cffi parses a declaration of every typedef that it knows. The emulator has
hundreds, and names forty types before its first frame.
"""

import re
from typing import Any

from cffi import model  # type: ignore[import-untyped]

_NAMED = re.compile(r"(\w+)(\*?)")


def look_up_named_types(ffi: Any) -> None:
    """From now on, `Name` and `Name*` are found among the declarations. Anything else is still parsed."""
    parser = ffi._parser
    parse = parser.parse_type

    def find(text: str) -> Any:
        if not (named := _NAMED.fullmatch(text)):
            return parse(text)
        name = "_Bool" if named[1] == "bool" else named[1]
        if name in model.PrimitiveType.ALL_PRIMITIVE_TYPES:
            found = model.PrimitiveType(name)
        elif declared := parser._declarations.get(f"typedef {name}"):
            found = declared[0]
        else:
            return parse(text)
        return model.PointerType(found) if named[2] else found

    parser.parse_type = find
