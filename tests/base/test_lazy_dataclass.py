import copy
import dataclasses
import pickle
from dataclasses import FrozenInstanceError, field, replace

import pytest

from sssf.core.base import lazy_dataclass
from sssf.core.base.protocol.requests import AgentChoice

pytestmark = [
    pytest.mark.quick,
    pytest.mark.parametrize("dataclass", [dataclasses.dataclass, lazy_dataclass.dataclass]),
]


def test_a_frozen_class_and_its_subclass(dataclass):
    @dataclass(frozen=True, kw_only=True)
    class Base:
        tags: tuple = field(default_factory=tuple)

    @dataclass(frozen=True)
    class Point(Base):
        x: int
        note: str = field(default="", compare=False, repr=False)

    assert Base() == Base() != Point(1)
    assert Point(1, "a") == Point(1, "b") != Point(1, tags=(1,))
    assert len({Point(1), Point(1, "a"), Point(2)}) == 2
    assert repr(replace(Point(1), x=2)).endswith("Point(tags=(), x=2)")
    assert Point.__match_args__ == ("x", "note")
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2
    with pytest.raises(FrozenInstanceError):
        del Point(1).x
    with pytest.raises(TypeError):
        Base(())
    choice = AgentChoice(name="a")
    assert pickle.loads(pickle.dumps(choice)) == copy.deepcopy(choice) == choice


def test_a_frozen_class_with_slots(dataclass):
    @dataclass(frozen=True, slots=True)
    class Point:
        x: int
        tags: tuple = field(default_factory=tuple)

    assert replace(Point(1, ("a",)), x=2) == Point(2, ("a",)) != Point(2)
    assert not hasattr(Point(1), "__dict__")
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2


def test_a_mutable_class_keeps_its_own_methods(dataclass):
    @dataclass
    class Box:
        size: int
        double: int = field(default=0, init=False)

        def __post_init__(self):
            self.double = 2 * self.size

        def __repr__(self):
            return "box"

    @dataclass(eq=False)
    class Thing:
        size: int

    assert (Box(2).double, repr(Box(2)), Box(2) == Box(2)) == (4, "box", True)
    assert len({Thing(1), Thing(1)}) == 2
    with pytest.raises(TypeError):
        hash(Box(1))
