"""Walking nested tuples of anything."""

from collections.abc import Callable
from typing import Any

from ferrocute._core._cute import ScaledBasis, flatten, get
from ferrocute._types.numeric import Integer


def wrap(x: Any) -> tuple[Any, ...]:
    """A tuple as it is, and anything else in one."""
    return x if isinstance(x, tuple) else (x,)


def unwrap(x: Any) -> Any:
    """The value without the tuples of one item around it."""
    return unwrap(x[0]) if isinstance(x, tuple) and len(x) == 1 else x


def flatten_to_tuple(a: Any) -> tuple[Any, ...]:
    """The leaves, from left to right."""
    return flatten(wrap(a))


def tuple_cat(*tuples: Any) -> tuple[Any, ...]:
    """The top-level modes of all, in order."""
    return tuple(mode for each in tuples for mode in wrap(each))


def repeat_as_tuple(x: Any, n: int) -> tuple[Any, ...]:
    """A tuple of `n` times `x`."""
    if n < 1:
        raise ValueError(f"a value is repeated at least once, not {n} times")
    return (x,) * n


def repeat(x: Any, n: int) -> Any:
    """A tuple of `n` times `x`, or `x` itself if `n` is 1."""
    return x if n == 1 else repeat_as_tuple(x, n)


def front(input: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The first leaf."""
    return flatten_to_tuple(input)[0]


def transform_leaf(f: Callable[..., Any], *args: Any) -> Any:
    """Applies a function to the corresponding leaves of tuples with one nesting."""
    if not isinstance(args[0], tuple):
        return f(*args)
    return tuple(transform_leaf(f, *modes) for modes in zip(*args, strict=True))


def transform_apply(*args: Any, f: Callable[..., Any], g: Callable[..., Any]) -> Any:
    """`g` of what `f` gives for the corresponding top-level modes."""
    return g(*(f(*modes) for modes in zip(*map(wrap, args), strict=True)))


def filter_tuple(*args: Any, f: Callable[..., Any]) -> tuple[Any, ...]:
    """Joins the tuples that `f` gives for the corresponding leaves."""
    if not isinstance(args[0], tuple):
        return f(*args)
    return tuple_cat(*(filter_tuple(*modes, f=f) for modes in zip(*args, strict=True)))


def basis_value(e: Any) -> Any:
    """How far a stride steps, along whichever mode."""
    return e.value if isinstance(e, ScaledBasis) else e


def basis_get(basis: Any, t: Any) -> Any:
    """The mode of `t` that a basis stride steps along, or all of it for an integer."""
    return get(t, basis.mode) if isinstance(basis, ScaledBasis) else t


def find_if(t: Any, pred_fn: Callable[[Any, int], Any], hierarchical: bool = True) -> Any:
    """The index of, or path to, the first leaf for which `pred_fn(leaf, index)` holds."""
    for index, mode in enumerate(t):
        if not (hierarchical and isinstance(mode, tuple)):
            if pred_fn(mode, index):
                return index
        elif (inner := find_if(mode, pred_fn)) is not None:
            return (index, *wrap(inner))
    return None


def find(t: Any, x: int, hierarchical: bool = True) -> Any:
    """The index of, or path to, the first leaf that is the static integer `x`, or `None`."""
    return find_if(t, lambda leaf, _: isinstance(leaf, int) and leaf == x, hierarchical)


def is_major(mode: Any, stride: Any, *, loc: Any = None, ip: Any = None) -> bool:
    """Whether a mode begins with a static stride of 1."""
    first = front(get(stride, mode))
    return isinstance(first, int) and first == 1


def is_integer(a: Any) -> bool:
    """Whether it is an integer, static or not."""
    return isinstance(a, int | Integer)


def is_int_tuple(a: Any) -> bool:
    """Whether every leaf is an integer."""
    return all(map(is_integer, flatten_to_tuple(a)))


def has_underscore(a: Any) -> bool:
    """Whether any leaf is `None`."""
    return any(leaf is None for leaf in flatten_to_tuple(a))


def has_scaled_basis(a: Any) -> bool:
    """Whether any leaf is a basis stride."""
    return any(isinstance(leaf, ScaledBasis) for leaf in flatten_to_tuple(a))


__all__ = ["find", "find_if", "flatten_to_tuple", "front", "has_scaled_basis", "has_underscore"]
__all__ += ["is_int_tuple", "is_integer", "is_major", "repeat", "repeat_as_tuple"]
__all__ += ["transform_leaf", "tuple_cat", "unwrap", "wrap"]
__all__ += ["basis_get", "basis_value", "filter_tuple", "transform_apply"]
