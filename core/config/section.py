"""A section of the config is a frozen dataclass, which pydantic fills from a file.

pydantic is loaded only when there is a file to read, so nothing here imports it until it asks for a schema.
"""

import copy
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sssf.core.base.lazy_dataclass import dataclass

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema


@dataclass(frozen=True)
class Before:
    """In an annotation: the function is given the value as it was typed, before its type is checked."""

    function: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.function, handler(source))


@dataclass(frozen=True)
class After:
    """In an annotation: the function is given the value once it has the right type."""

    function: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(self.function, handler(source))


def without_blanks(data: Any) -> Any:
    """A key with nothing after it counts as absent, except where null has a meaning of its own."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if value is not None or key in ("writes", "tools")}


@dataclass(frozen=True, kw_only=True)
class Section:
    """`given` names the keys that were set, and so do not stand at their defaults."""

    if TYPE_CHECKING:
        given: ClassVar[frozenset[str]]

    def __new__(cls, **values: Any) -> Self:
        section = super().__new__(cls)
        vars(section)["given"] = frozenset(values)
        return section

    def changed(self, **values: Any) -> Self:
        section = copy.copy(self)
        vars(section).update(values, given=self.given.union(values))
        return section

    def values_of(self, names: set[str]) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name in names}

    @classmethod
    def known_keys(cls) -> dict[str, Any]:
        """Each key as it is typed, with its type."""
        return {field.metadata.get("alias", field.name): field.type for field in fields(cls)}

    @classmethod
    def spelled_out(cls, data: Any) -> Any:
        """The mapping that a short form stands for."""
        return data

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        def read(data: Any, validate: Callable[[Any], Self]) -> Self:
            data = cls.spelled_out(without_blanks(data))
            section = validate(data)
            vars(section)["given"] = frozenset(data)
            return section

        # A second use of the class is given whichever schema has its `ref`.
        inner: Any = dict(handler.resolve_ref_schema(handler(source)))
        return core_schema.no_info_wrap_validator_function(read, inner, ref=inner.pop("ref"))
