"""Arrays: a pointer with extents and strides, for kernels that do without layouts."""

from __future__ import annotations

import math
from typing import Any

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._types.address_space import AddressSpace
from ferrocute._types.numeric import NumericMeta
from ferrocute._types.pointers import as_pointer


class Array:
    """Row-major elements: new ones of a numeric type, in registers or in shared memory, or those
    at a pointer. A parameter with this annotation sees a tensor as one.

    One integer is an offset in elements, and `a[start:count]` is a vector. Of several indices,
    those at the end may be `:`.
    """

    shape: Any
    strides: Any

    def __init__(
        self,
        base: Any = None,
        shape: Any = None,
        *,
        dtype: NumericMeta | None = None,
        space: Any = None,
        addrspace: Any = None,
        alignment: int | None = None,
        name: str | None = None,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        self.shape = self.strides = None
        if shape is not None:
            self.shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
            self.strides = tuple(math.prod(self.shape[at + 1 :]) for at in range(len(self.shape)))
        space = addrspace if space is None else space
        if base is not None and not isinstance(base, NumericMeta):
            self._pointer = as_pointer(base, dtype=dtype, space=space)
            if alignment is not None:
                self._pointer = _cute.make_ptr(self.dtype, self._pointer, assumed_align=alignment)
        elif self.shape is None or (base or dtype) is None:
            raise _core.CompileTypeError(_core.located("a new Array needs a type and a shape"))
        else:
            self._pointer = _allocate(base or dtype, math.prod(self.shape), space, alignment or 1)

    dtype = property(lambda self: self._pointer.dtype)
    space = property(lambda self: self._pointer.memspace)
    align = property(lambda self: self._pointer.alignment)

    def data_ptr(self, idx: Any = 0, *, loc: Any = None, ip: Any = None) -> Any:
        """The pointer to the element at an offset or at indices."""
        if not isinstance(idx, tuple):
            return self._pointer + idx
        if len(idx) != len(self.shape or ()):
            raise IndexError(_core.located(f"an Array of {self.shape} has no element at {idx}"))
        return self._pointer + _cute.crd2idx(idx, _cute.make_layout(self.shape, self.strides))

    ir_value = data_ptr

    def subview(self, idx: Any = 0, *, loc: Any = None, ip: Any = None) -> Array:
        """The array with these extents and strides that starts at an element."""
        return _view(self.data_ptr(idx), self.shape, self.strides)

    def tospace(self, space: Any, *, loc: Any = None, ip: Any = None) -> Array:
        """Views the array through a memory that includes its own."""
        return _view(self._pointer.tospace(AddressSpace(space)), self.shape, self.strides)

    def load(self, idx: Any = 0, vector_size: int | None = None, **options: Any) -> Any:
        """An element, or a vector. The options are those of a pointer's `load`."""
        return self.data_ptr(idx).load(count=vector_size, **options)

    def store(self, value: Any, idx: Any = 0, vector_size: Any = None, **options: Any) -> None:
        """Sets an element, or as many as a vector has."""
        if vector_size is not None and not isinstance(value, _core.TensorSSA):
            value = _cute.full((vector_size,), value, self.dtype)
        if vector_size not in (None, getattr(value, "numel", lambda: 1)()):
            raise ValueError(_core.located(f"{value} does not have {vector_size} elements"))
        self.data_ptr(idx).store(value, **options)

    def masked_load(self, idx: Any, count: int, mask: Any, default: Any = None, **rest: Any) -> Any:
        """A vector, with `default` or zero where the mask fails."""
        return self.data_ptr(idx).masked_load(_mask(mask, count), default, **rest)

    def masked_store(self, idx: Any, value: Any, mask: Any, **options: Any) -> None:
        """Sets the elements where the mask holds."""
        self.data_ptr(idx).masked_store(value, _mask(mask, value.numel()), **options)

    def __getitem__(self, idx: Any) -> Any:
        kept = sum(map(_is_whole, idx)) if isinstance(idx, tuple) else 0
        if not kept or not all(map(_is_whole, idx[-kept:])):
            return self.load(*_run(idx))
        start = self.data_ptr((*idx[:-kept], *[0] * kept))
        return _view(start, self.shape[-kept:], self.strides[-kept:])

    def __setitem__(self, idx: Any, value: Any) -> None:
        self.store(value, *_run(idx))

    def print_runtime(self, max_elements: int = 16, *, loc: Any = None, ip: Any = None) -> None:
        """Prints at most so many elements along each mode."""
        shape = tuple(min(extent, max_elements) for extent in self.shape)
        _cute.print_tensor(_cute.make_tensor(self._pointer, _cute.make_layout(shape, self.strides)))


def _allocate(dtype: Any, count: int, space: Any, alignment: int) -> Any:
    memory = AddressSpace.rmem if space is None else AddressSpace(space)
    if memory is AddressSpace.rmem:
        return _cute.make_rmem_tensor(count, dtype).iterator
    if memory is not AddressSpace.smem:
        raise _core.UnsupportedError(_core.located(f"a new Array in {memory} is not supported"))
    # TMA and its swizzles need an alignment that programs often get by luck.
    size = count * dtype.bytes
    return _cute._extra_shared(dtype, count, max(alignment, min(size & -size, 1024)))


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index.start is index.stop is None


def _run(idx: Any) -> tuple[Any, Any]:
    """Where an index starts, and how many elements its slice asks for."""
    if not any(isinstance(it, slice) for it in (idx if isinstance(idx, tuple) else (idx,))):
        return idx, None
    if isinstance(idx, tuple) or idx.stop is None or idx.step is not None:
        raise _core.UnsupportedError(_core.located("a slice of an Array is one `start:count`"))
    return 0 if idx.start is None else idx.start, idx.stop


def _mask(mask: Any, count: int) -> Any:
    return mask.load(0, count) if isinstance(mask, Array) else mask


def _view(pointer: Any, shape: Any, strides: Any) -> Array:
    array = object.__new__(Array)
    array._pointer, array.shape, array.strides = pointer, shape, strides
    return array


def make_array_view(
    tensor: Any, *, dtype: Any = None, bounds_check: bool = False, loc: Any = None, ip: Any = None
) -> Array:
    """A tensor with a plain layout as an array, with another type of elements if one is given."""
    if bounds_check:
        message = "`bounds_check` is not supported; the simulator checks each access"
        raise _core.UnsupportedError(_core.located(message))
    if not isinstance(tensor.layout, _cute.Layout):
        raise _core.UnsupportedError(_core.located(f"an Array cannot view the swizzled {tensor}"))
    return _view(as_pointer(tensor.iterator, dtype=dtype), tensor.shape, tensor.stride)
