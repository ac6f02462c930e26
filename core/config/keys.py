"""Keys that no model knows. Most earn a warning, but a typo must never leave an agent unrestricted."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import AliasChoices, BaseModel

from sssf.core.config.document import Document, Key

_RULES = ("writes", "protected_files", "forbidden_globs", "guard_ignored", "write_roots", "max_flush")
_LIMITS = (
    *("defaults", "agents", "on_breach", "on_loss", "block_edits", "fence"),
    *("outbox", "observer", "readable_paths", "ttl_seconds", "max_run_cost"),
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


def known_keys(model: type[BaseModel]) -> dict[str, Any]:
    known = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias or name
        for spelling in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            known[str(spelling)] = field.annotation
    return known


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _nearest(key: str, choices: list[str]) -> str | None:
    def bare(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower())

    # In a flow mapping, `writes:[a]` with no space is all one key.
    word = bare(re.split(r"[:=：]", key)[0])
    by_bare = {bare(choice): choice for choice in choices}
    found = difflib.get_close_matches(word, by_bare, 1, 0.8)
    return by_bare[found[0]] if found else _OTHER_WORDS.get(word)


def _keys_within(value: Any, key: Key) -> Iterator[Key]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in items:
        yield (*key, name)
        yield from _keys_within(inner, (*key, name))


def review(document: Document, model: type[BaseModel]) -> list[str]:
    """Returns the warnings, and raises for a key that looks like part of a boundary."""
    return list(_review(document, document.data, model, ()))


def _review(document: Document, data: Any, model: type[BaseModel], key: Key) -> Iterator[str]:
    if isinstance(data, list):
        for position, item in enumerate(data):
            yield from _review(document, item, model, (*key, position))
    if not isinstance(data, dict):
        return
    known = known_keys(model)
    for name, value in data.items():
        here = (*key, name)
        if name not in known:
            yield from _unknown(document, here, value, list(known))
        elif inner := _model_in(known[name]):
            named = isinstance(value, dict) and getattr(known[name], "__origin__", None) is dict
            for part, item in value.items() if named else [(None, value)]:
                yield from _review(document, item, inner, here if part is None else (*here, part))


def _unknown(document: Document, key: Key, value: Any, known: list[str]) -> Iterator[str]:
    name = str(key[-1])
    meant = _nearest(name, [*known, *_RULES])
    if meant in known and meant in (*_RULES, *_LIMITS):
        raise document.error(key, f"is not a key. Did you mean `{meant}`?")
    if meant in _RULES:
        place = "under `defaults` or on an agent" if meant not in ("write_roots", "max_flush") else "in permits.json"
        raise document.error(key, f"would restrict nothing here. `{meant}` belongs {place}.")
    # At the top level, an unknown key is the usual home of anchors that are merged in elsewhere.
    for inner in _keys_within(value, key):
        line = document.lines[inner]
        used = sum(other[-1:] == inner[-1:] and at == line for other, at in document.lines.items()) > 1
        if inner[-1] in _RULES and not used and not name.startswith(("x-", "_", ".")):
            raise document.error(inner, f"would restrict nothing under `{name}`, which is not a key. Move it.")
    if not name.startswith(("x-", "_", ".")):
        yield f"{document.where(key)}: not supported, so it is ignored" + (f". Did you mean `{meant}`?" * bool(meant))
