"""Lets a library that wraps the indexing of tensors call the original with `loc` and `ip`.

The special methods of a native class take no keywords.
"""

from typing import Any

from ferrocute._core._cute import TensorSSA, TracedTensor


class _Wrappers:
    """The code that indexing a tensor runs first, which is a library's if it has been patched."""

    def __contains__(self, code: object) -> bool:
        methods = (TensorSSA.__getitem__, TracedTensor.__getitem__, TracedTensor.__setitem__)
        return any(getattr(method, "__code__", None) is code for method in methods)


# Messages name the line that indexes a tensor, and not the line of such a wrapper.
WRAPPERS = _Wrappers()


def _getter(native: Any) -> Any:
    def __getitem__(self: Any, crd: Any, *, loc: Any = None, ip: Any = None) -> Any:
        """The element at a coordinate, or the slice that its `None`s keep."""
        return native(self, crd)

    return __getitem__


def _setter(native: Any) -> Any:
    def __setitem__(self: Any, crd: Any, data: Any, *, loc: Any = None, ip: Any = None) -> None:
        """Sets the element at a coordinate, or the slice that its `None`s keep."""
        native(self, crd, data)

    return __setitem__


def install() -> None:
    """Puts the methods that take those keywords in place of the native ones."""
    for cls in (TensorSSA, TracedTensor):
        cls.__getitem__ = _getter(cls.__getitem__)  # type: ignore[method-assign]
    TracedTensor.__setitem__ = _setter(TracedTensor.__setitem__)  # type: ignore[method-assign]
