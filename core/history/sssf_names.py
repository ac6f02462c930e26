"""Every stored breach lists SSSF's protected places. People are shown them only for a breach among them."""

from sssf.core.config.files import SSSF_PROTECTED

ALWAYS_BARRED = "sssf's config, guarded files and git's own state"
_AS_LISTED = ", ".join(map(repr, SSSF_PROTECTED))


def _is_about_sssf(error: str) -> bool:
    return "\n  - adws" in error


def shown_error(error: str) -> str:
    if _is_about_sssf(error):
        return error
    error = error.replace(f"barred from [{_AS_LISTED}]", f"barred from {ALWAYS_BARRED}", 1)
    return error.replace(f"barred from [{_AS_LISTED}, ", "barred from [", 1)


def shown_protections(patterns: list[str], error: str) -> list[str]:
    if _is_about_sssf(error):
        return patterns
    return [pattern for pattern in patterns if pattern not in SSSF_PROTECTED]
