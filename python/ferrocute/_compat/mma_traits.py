"""What a program's own MMA operation uses in `_make_trait` to name an `mma.sync` instruction."""

from types import SimpleNamespace
from typing import Any, NamedTuple


class MmaAtomType(NamedTuple):
    """The shape of an `mma.sync`, and the types of A, B and the accumulator."""

    shape_mnk: Any
    types: tuple[Any, Any, Any]

    @staticmethod
    def get(shape_mnk: Any, a_type: Any, b_type: Any, c_type: Any, /) -> "MmaAtomType":
        """The instruction with that shape and those types."""
        return MmaAtomType(shape_mnk, (a_type, b_type, c_type))


class Trait:
    """What an operation's `_make_trait` gives. Its `value` comes from `make_atom`."""

    def __init__(self, value: Any) -> None:
        self.value = value


def make_atom(ty: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The value of a `Trait`, which is the type of its instruction."""
    return ty


class _PackedShape(tuple[Any, ...]):
    """A shape that is also its own `type.attribute`, as `MmaAtomType.get` takes it."""

    @property
    def type(self) -> SimpleNamespace:
        return SimpleNamespace(attribute=tuple(self))


def _pack_shape(shape: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """A shape of several modes as one value."""
    return _PackedShape(shape)
