"""`dataclass`, with each method compiled when it is first called.

The standard decorator compiles six methods for a frozen class as its module is imported. A run defines about two
hundred such classes, makes instances of a third, and compares few. A class and its subclasses must all use the same one
of the two decorators.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)
# The option with which the standard decorator writes each method.
_OPTIONS = {"__init__": "init", "__repr__": "repr", "__eq__": "eq", "__hash__": "unsafe_hash"}


class _Unwritten:
    """Stands for a method, and then puts in its own place the one that `dataclasses` writes for the same fields."""

    def __init__(self, kind: type, name: str, frozen: bool) -> None:
        self._kind = kind
        self._name = name
        self._frozen = frozen

    def __get__(self, instance: object, owner: type) -> Any:
        fields = {field.name: _copy_of(field) for field in dataclasses.fields(self._kind)}
        body = {"__annotations__": {name: field.type for name, field in fields.items()}, "__doc__": "A twin.", **fields}
        if post_init := getattr(self._kind, "__post_init__", None):
            body["__post_init__"] = post_init
        options = dict.fromkeys(_OPTIONS.values(), False) | {_OPTIONS[self._name]: True}
        twin: type = dataclasses.dataclass(frozen=self._frozen and options["init"], **options)(
            type(self._kind.__name__, (), body)
        )
        method = vars(twin)[self._name]
        setattr(self._kind, self._name, method)
        return method.__get__(instance, owner)


def _copy_of(field: "dataclasses.Field[Any]") -> Any:
    options = ("default", "default_factory", "init", "repr", "hash", "compare", "kw_only")
    return dataclasses.field(**{option: getattr(field, option) for option in options})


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
        if slots:
            return dataclasses.dataclass(frozen=frozen, eq=eq, kw_only=kw_only, slots=True)(kind)
        # Without a docstring, the standard decorator would make one from the signature.
        kind.__doc__ = kind.__doc__ or kind.__name__
        dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(kind)
        names = _OPTIONS if eq else ("__init__", "__repr__")
        methods: dict[str, object] = {name: _Unwritten(kind, name, frozen) for name in names}
        if frozen:
            methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
        elif eq:
            methods["__hash__"] = None
        for name, method in methods.items():
            if vars(kind).get(name) is None:
                setattr(kind, name, method)
        return kind

    return decorate(kind) if kind else decorate
