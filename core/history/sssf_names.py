"""Every stored breach lists SSSF's protected places. People are shown them only for a breach among them."""

from sssf.core.config.files import SSSF_PROTECTED


def shown_protections(patterns: list[str], error: str) -> list[str]:
    return [pattern for pattern in patterns if pattern not in SSSF_PROTECTED or "\n  - adws" in error]
