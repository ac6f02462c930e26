"""Keys that no model knows. Most earn a warning, but a typo must never leave an agent unrestricted."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from sssf.core.config.document import Key, YamlFile
from sssf.core.config.section import Section

_RULES = ("writes", "protected_files", "forbidden_globs", "guard_ignored", "write_roots", "max_flush")
_LIMITS = (
    "defaults",
    "agents",
    "on_breach",
    "on_loss",
    "block_edits",
    "fence",
    "outbox",
    "observer",
    "within",
    "readable_paths",
    "ttl_seconds",
    "max_run_cost",
    "max_run_tokens",
)
_OTHER_WORDS = {
    "protected": "protected_files",
    "protect": "protected_files",
    "protectedpaths": "protected_files",
    "forbidden": "forbidden_globs",
    "forbiddenfiles": "forbidden_globs",
    "forbiddenpaths": "forbidden_globs",
    "writable": "writes",
    "writablepaths": "writes",
    "writepaths": "writes",
    "allowedwrites": "writes",
    "readonly": "writes",
}


def known_keys(annotation: Any) -> dict[str, Any]:
    """The keys of a model, or of all the models in a union, with the type of each."""
    if isinstance(annotation, type) and hasattr(annotation, "known_keys"):
        return dict(annotation.known_keys())
    return {key: kind for inner in get_args(annotation) for key, kind in known_keys(inner).items()}


def _nearest(key: str, choices: list[str]) -> str | None:
    def bare(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower())

    # In a flow mapping, `writes:[a]` with no space is all one key.
    word = bare(re.split(r"[:=：]", key)[0])
    by_bare = {bare(choice): choice for choice in choices}
    found = difflib.get_close_matches(word, by_bare, 1, 0.8)
    return by_bare[found[0]] if found else _OTHER_WORDS.get(word)


def _keys_within(value: Any, key: Key) -> Iterator[Key]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield (*key, name)
            yield from _keys_within(inner, (*key, name))


def review(document: YamlFile, model: type[Section]) -> dict[str, str]:
    """Returns each warning with the name of its key, and raises for a key that looks like part of a boundary."""
    # A key that an anchor brings to several places is still one line to mend.
    warnings: dict[tuple[int | None, str], str] = {}
    for key, advice in _review(document, document.data, model, ()):
        warnings.setdefault((document.lines.get(key), str(key[-1])), f"{document.where(key)}: {advice}")
    return {warning: name for (_, name), warning in warnings.items()}


def _review(document: YamlFile, data: Any, annotation: Any, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(data, list):
        for position, item in enumerate(data):
            yield from _review(document, item, annotation, (*key, position))
    if not isinstance(data, dict) or not (known := known_keys(annotation)):
        return
    is_by_name = get_origin(annotation) is dict
    for name, value in data.items():
        here = (*key, name)
        if is_by_name:
            yield from _review(document, value, get_args(annotation)[1], here)
        elif name in known and here == ("workflows",):
            from sssf.core.config.steps import Step

            yield from _review(document, value, dict[str, Step], here)
        elif name in known:
            yield from _review(document, value, known[name], here)
        elif advice := _unknown(document, here, value, list(known)):
            yield here, advice


def _unknown(document: YamlFile, key: Key, value: Any, known: list[str]) -> str:
    name = str(key[-1])
    meant = _nearest(name, [*known, *_RULES])
    if meant in known and meant in (*_RULES, *_LIMITS):
        raise document.error(key, f"is not a key. Did you mean `{meant}`?")
    if meant in _RULES:
        place = "under `defaults` or on an agent" if meant not in ("write_roots", "max_flush") else "in permits.json"
        raise document.error(key, f"would restrict nothing here. `{meant}` belongs {place}.")
    if name.startswith(("x-", "_", ".")):
        return ""
    # At the top level, an unknown key is the usual home of anchors that are merged in elsewhere.
    for inner in _keys_within(value, key):
        if inner[-1] in _RULES and not _is_merged_elsewhere(document, inner):
            raise document.error(inner, f"would restrict nothing under `{name}`, which is not a key. Move it.")
    if meant:
        return f"not supported, so it is ignored. Did you mean `{meant}`?"
    return "not supported, so it is ignored"


def _is_merged_elsewhere(document: YamlFile, key: Key) -> bool:
    on_its_line = (other for other, line in document.lines.items() if other and line == document.lines[key])
    return any(other != key and other[-1] == key[-1] for other in on_its_line)
