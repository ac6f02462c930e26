"""A YAML or JSON file as plain data that remembers its line numbers.

Every scalar but null stays text, so `thinking: off` and `model: 4.10` mean what they say.
The model that reads a value decides whether it is a number or a switch.
"""

import json
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sssf.core.base.errors import ConfigError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex

if TYPE_CHECKING:
    import yaml
    from pydantic import TypeAdapter

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
Key = tuple[str | int, ...]
Model = TypeVar("Model")
_adapters: dict[type, "TypeAdapter[Any]"] = {}
_STRING_OR_COMMENT = regex(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*|(?<![A-Za-z*:])(?P<comment>//|/\*)""")
_EXPECTED = {
    "bool_type": "should be true or false",
    "missing": "is required; add it",
    "string_type": "should be text",
    "tuple_type": "should be a list, such as [a, b]",
    "dict_type": "should be a mapping of `name: value` lines",
    "dataclass_type": "should be a mapping of `key: value` lines",
    "model_type": "should be a mapping of `key: value` lines",
    "bool_parsing": "should be true or false",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a plain number, such as 30 or 2.5",
}


@dataclass
class YamlFile:
    name: str
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    _values: int = 0

    @classmethod
    def read(cls, path: Path, name: str = "") -> "YamlFile":
        import yaml

        document = cls(name or str(path))
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {document.name}: {error.strerror}") from error
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{document.name} is larger than the limit of {MAX_BYTES // 1024} KiB")
        if path.suffix == ".json":
            document._refuse_comments(content)
            # JSON may be indented with tabs, which YAML forbids, and has none inside its strings.
            content = content.replace(b"\t", b" ")
        try:
            node = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            raise ConfigError(f"{document.name}:{mark.line + 1 if mark else 1}: {_syntax_advice(error)}") from error
        except yaml.reader.ReaderError as error:
            where = f"{document.name}: {error.reason} at position {error.position}"
            raise ConfigError(f"{where}. Save the file as UTF-8.") from error
        except RecursionError as error:
            raise ConfigError(f"{document.name} is nested deeper than the limit of {MAX_DEPTH} levels") from error
        document.data = document._plain(node, ()) if node else None
        return document

    def _refuse_comments(self, content: bytes) -> None:
        """Read as YAML, a comment would be an error on some later line, or one more pattern in a list."""
        text = content.decode(json.detect_encoding(content), "replace")
        for token in _STRING_OR_COMMENT.finditer(text):
            if token["comment"]:
                line = text.count("\n", 0, token.start()) + 1
                raise ConfigError(f"{self.name}:{line}: JSON has no comments. Remove this one.")

    def _plain(self, node: "yaml.Node", key: Key) -> Any:
        import yaml

        self.lines.setdefault(key, node.start_mark.line + 1)
        self._count(key, len(key))
        if isinstance(node, yaml.MappingNode):
            pairs = self._pairs(node, key, len(key))
            self.lines.update(((*key, name), line) for name, (line, _) in pairs.items())
            return {name: self._plain(value, (*key, name)) for name, (_, value) in pairs.items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*key, position)) for position, item in enumerate(node.value)]
        if not node.tag.startswith("tag:yaml.org"):
            raise self.error(key, f'YAML reads {node.tag} as a tag. Put it in quotes: "{node.tag}"')
        return None if node.tag.endswith(":null") else node.value

    def _count(self, key: Key, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise self.error(key[:2], f"is nested deeper than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise self.error(key[:1], f"expands past the limit of {MAX_VALUES:,} values; use fewer aliases")

    def _pairs(self, node: "yaml.MappingNode", key: Key, depth: int) -> dict[str, tuple[int, "yaml.Node"]]:
        import yaml

        own: dict[str, tuple[int, yaml.Node]] = {}
        merged: dict[str, tuple[int, yaml.Node]] = {}
        for name, value in node.value:
            self._count(key, depth)
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                raise ConfigError(f"{self.name}:{line}: a key must be plain text. Put values with braces in quotes.")
            if name.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise ConfigError(f"{self.name}:{line}: `<<` takes a mapping, such as `<<: *common`")
                    merged = self._pairs(source, key, depth + 1) | merged
            elif name.value in own:
                self.lines[(*key, name.value)] = line
                raise self.error((*key, name.value), f"is also set on line {own[name.value][0]}. Keep one of the two.")
            else:
                own[name.value] = (line, value)
        return merged | own

    def where(self, key: Key) -> str:
        line = next((self.lines[key[:end]] for end in range(len(key), -1, -1) if key[:end] in self.lines), 1)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
        return f"{self.name}:{line}: {dotted}" if dotted else f"{self.name}:{line}"

    def error(self, key: Key, message: str) -> ConfigError:
        return ConfigError(f"{self.where(key)}: {message}")

    def validate(self, model: type[Model]) -> Model:
        if self.data is None:
            return model()
        from pydantic import ValidationError

        try:
            return _adapter(model).validate_python(self.data)
        except ValidationError as error:
            problems = []
            for found in error.errors()[:5]:
                message = _EXPECTED.get(found["type"]) or found["msg"].removeprefix("Value error, ")
                given = found["input"]
                quoted = f", not {given[:60]!r}" if isinstance(given, str) and found["type"] != "value_error" else ""
                problems.append(f"{self.where(found['loc'])}: {message.removeprefix('Input ')}{quoted}")
            raise ConfigError("\n".join(problems)) from error


def _adapter(model: type[Model]) -> "TypeAdapter[Model]":
    from pydantic import TypeAdapter

    if model not in _adapters:
        _adapters[model] = TypeAdapter(model)
    return _adapters[model]


def _syntax_advice(error: "yaml.MarkedYAMLError") -> str:
    text = f"{error.context or ''} {error.problem}".strip()
    mark = error.problem_mark
    nearby = "\n".join(mark.buffer.split("\n")[max(0, mark.line - 1) : mark.line + 1]) if mark and mark.buffer else ""
    if "\N{NO-BREAK SPACE}" in nearby:
        return "there is a no-break space here, as a web page gives when it is copied. Retype the spaces."
    if "```" in nearby:
        return "this is a Markdown fence. Remove the lines of backticks."
    if "alias" in text:
        return f'{text}. A pattern that starts with * needs quotes: "**/*.md"'
    if "tag" in text:
        return f'{text}. A pattern that starts with ! needs quotes: "!docs/"'
    if "'\\t'" in text:
        return f"{text}. Use spaces, not tabs."
    return f"{text}. Check the indentation, quotes and brackets here."
