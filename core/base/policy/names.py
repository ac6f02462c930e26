"""When two spellings are one name."""

import unicodedata


def comparable(name: str, fold_case: bool) -> str:
    """An accent may be typed as one character and stored as two, so that never counts. Case may not either."""
    if fold_case:
        name = name.casefold()
    return name if name.isascii() else unicodedata.normalize("NFC", name)
