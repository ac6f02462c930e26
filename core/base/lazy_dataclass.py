"""`dataclass`, without the cost of compiling methods as a module is imported.

The standard decorator compiles six for a frozen class. A run defines about two hundred such classes, and makes
instances of a third. Here only `__init__` is compiled, when it is first called. A class and its subclasses must all use
the same one of the two decorators.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING
from functools import cache
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


def _compile_init(kind: type) -> Any:
    names: dict[str, Any] = {"__name__": kind.__module__, "MISSING": MISSING}
    positional: list[str] = []
    keywords: list[str] = []
    values = {}
    for field in dataclasses.fields(kind):
        name = value = parameter = field.name
        if field.default_factory is not MISSING:
            names[f"_make_{name}"] = field.default_factory
            parameter = f"{name}=MISSING"
            value = f"_make_{name}() if {name} is MISSING else {name}" if field.init else f"_make_{name}()"
        elif field.default is not MISSING:
            names[f"_default_{name}"] = field.default
            parameter = f"{name}=_default_{name}"
        if field.init:
            (keywords if field.kw_only else positional).append(parameter)
        # Any other field's default is the class's attribute.
        if field.init or field.default_factory is not MISSING:
            values[name] = value
    parameters = ", ".join(["self", *positional, *(["*", *keywords] if keywords else [])])
    if vars(kind).get("__setattr__") is not _refuse_change:
        body = [f"self.{name} = {value}" for name, value in values.items()]
    elif "__slots__" in vars(kind):
        names |= {f"_set_{name}": getattr(kind, name).__set__ for name in values}
        body = [f"_set_{name}(self, {value})" for name, value in values.items()]
    else:
        body = [f"self.__dict__.update({', '.join(f'{name}={value}' for name, value in values.items())})"]
    body.append("self.__post_init__()" if hasattr(kind, "__post_init__") else "pass")
    exec(f"def __init__({parameters}): {'; '.join(body)}", names)
    names["__init__"].__qualname__ = f"{kind.__qualname__}.__init__"
    return names["__init__"]


class _UncompiledInit:
    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __get__(self, instance: object, owner: type) -> Any:
        self._kind.__init__ = method = _compile_init(self._kind)  # type: ignore[misc]
        return method.__get__(instance, owner)


@cache
def _getter_of_compared(kind: type) -> Callable[[object], object]:
    return attrgetter("__class__", *(field.name for field in dataclasses.fields(kind) if field.compare))


def _compared(self: object) -> object:
    kind: type = type(self)
    return _getter_of_compared(kind)(self)


def _equal(self: object, other: object) -> Any:
    return _compared(self) == _compared(other) if type(other) is type(self) else NotImplemented


def _hash(self: object) -> int:
    return hash(_compared(self))


def _repr(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse_change(self: object, name: str, value: object = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change field {name!r}")


@overload
def dataclass(kind: Class, /) -> Class: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, kw_only: bool = False, slots: bool = False
) -> Callable[[Class], Class]: ...
@dataclass_transform(field_specifiers=(dataclasses.field,))
def dataclass(
    kind: type | None = None, /, *, frozen: bool = False, eq: bool = True, kw_only: bool = False, slots: bool = False
) -> Any:
    def decorate(kind: type) -> type:
        # Without a docstring, the standard decorator would make one from the signature.
        kind.__doc__ = kind.__doc__ or kind.__name__
        kind = dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=kw_only, slots=slots)(kind)
        methods: dict[str, object] = {"__init__": _UncompiledInit(kind), "__repr__": _repr}
        if eq:
            methods |= {"__eq__": _equal, "__hash__": _hash if frozen else None}
        if frozen:
            methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
        for name, method in methods.items():
            if vars(kind).get(name) is None:
                setattr(kind, name, method)
        return kind

    return decorate(kind) if kind else decorate
