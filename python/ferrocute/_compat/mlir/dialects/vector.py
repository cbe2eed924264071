"""Putting vectors together and taking them apart. A vector is a row-major `cutlass.Vector`."""

import itertools
import math
from collections.abc import Sequence
from enum import IntEnum
from functools import reduce
from typing import Any

from ferrocute import _core
from ferrocute import vector as _vectors
from ferrocute._compat.mlir.dialects import arith
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _math
from ferrocute._types.vector_type import VectorType

CombiningKind = IntEnum(
    "CombiningKind",
    "ADD MUL MINUI MINSI MINNUMF MAXUI MAXSI MAXNUMF AND OR XOR MINIMUMF MAXIMUMF",
    start=0,
)

# What stands in a static position for an index that is given at run time.
_DYNAMIC = -(2**63)


def _mistake(message: str) -> Exception:
    return _core.CompileValueError(_core.located(message))


def from_elements(
    dest: VectorType, elements: Sequence[Any], *, loc: Any = None, ip: Any = None
) -> Any:
    """The vector of some numbers."""
    return _arch._vector(dest.element_type, [*elements], dest.shape)


def to_elements(source: Any, *, loc: Any = None, ip: Any = None) -> list[Any]:
    """The numbers of a vector."""
    return [element.ir_value() for element in source.to_elements()]


def broadcast(vector: VectorType, source: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Repeats a number, or a vector along new leading modes and those of size 1."""
    if isinstance(source, _core.TensorSSA):
        return _vectors.broadcast_to(source, vector.shape)
    return from_elements(vector, [source] * math.prod(vector.shape))


def bitcast(result: VectorType, source: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Reinterprets a vector's bits as a vector of another type."""
    return shape_cast(result, _arch._bit_cast(result, source))


def shape_cast(result: VectorType, source: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Gives a vector's elements, in order, another shape."""
    return from_elements(result, source.to_elements())


def _offsets(shape: Sequence[int], picks: Sequence[Sequence[int]]) -> list[int]:
    """The places of the elements that have, in each leading mode, one of its picked indices."""
    if len(picks) > len(shape):
        raise _mistake(f"a vector of the shape {shape} has no {len(picks)} modes")
    offsets = [0]
    for extent, indices in itertools.zip_longest(shape, picks):
        indices = range(extent) if indices is None else indices
        for index in indices:
            if not 0 <= index < extent:
                raise _mistake(f"a vector of {extent} elements has none at {index}")
        offsets = [outer * extent + index for outer in offsets for index in indices]
    return offsets


def _candidates(
    shape: Sequence[int], dynamic: Sequence[Any], static: Sequence[int]
) -> list[tuple[Any, list[int]]]:
    """Each part that a position may mean, as the condition for that and its elements' places."""
    if len(dynamic) != sum(index == _DYNAMIC for index in static):
        raise _mistake(f"the position {static} has not {len(dynamic)} run-time indices")
    _offsets(shape, [[0]] * len(static))
    choices = [range(shape[mode]) if it == _DYNAMIC else [it] for mode, it in enumerate(static)]
    found = []
    for coord in itertools.product(*choices):
        chosen = [index for index, it in zip(coord, static, strict=True) if it == _DYNAMIC]
        tests = (index == it for index, it in zip(dynamic, chosen, strict=True))
        holds = reduce(lambda x, y: x & y, tests, True)
        found.append((holds, _offsets(shape, [[index] for index in coord])))
    return found


def extract(
    source: Any, dynamic_position: Any, static_position: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """The element at a position, or the vector at a position in the leading modes."""
    shape, elements = source.type.shape, source.to_elements()
    (_, first), *others = _candidates(shape, dynamic_position, static_position)
    part = [elements[offset] for offset in first]
    for holds, offsets in others:
        part = [
            _math._select(holds, elements[at], it) for at, it in zip(offsets, part, strict=True)
        ]
    rest = shape[len(static_position) :]
    return _arch._vector(source.dtype, part, rest) if rest else part[0].ir_value()


def _replaced(dest: Any, value: Any, candidates: list[tuple[Any, list[int]]]) -> Any:
    elements = [*dest.to_elements()]
    part = value.to_elements() if isinstance(value, _core.TensorSSA) else [value]
    if len(part) != len(candidates[0][1]):
        raise _mistake(f"{value} does not fill {len(candidates[0][1])} elements of {dest.type}")
    part = _arch._vector(dest.dtype, part).to_elements()
    for holds, offsets in candidates:
        for at, it in zip(offsets, part, strict=True):
            elements[at] = it if holds is True else _math._select(holds, it, elements[at])
    return from_elements(dest.type, elements)


def insert(
    value_to_store: Any,
    dest: Any,
    dynamic_position: Any,
    static_position: Any,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The vector with the element, or the vector, at a position replaced."""
    candidates = _candidates(dest.type.shape, dynamic_position, static_position)
    return _replaced(dest, value_to_store, candidates)


def _ranges(offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> list[range]:
    if len(offsets) != len(sizes) or any(stride != 1 for stride in strides):
        raise _mistake("a slice of a vector has a size for each offset, and strides of 1")
    return [range(start, start + size) for start, size in zip(offsets, sizes, strict=True)]


def extract_strided_slice(
    result: VectorType,
    source: Any,
    offsets: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """So many elements from an offset on, in each leading mode."""
    elements = source.to_elements()
    places = _offsets(source.type.shape, _ranges(offsets, sizes, strides))
    return from_elements(result, [elements[at] for at in places])


def insert_strided_slice(
    value_to_store: Any,
    dest: Any,
    offsets: Sequence[int],
    strides: Sequence[int],
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The vector with a smaller one put in at an offset in each mode."""
    sizes = value_to_store.type.shape
    picks = _ranges(offsets, [1] * (dest.type.rank - len(sizes)) + sizes, strides)
    return _replaced(dest, value_to_store, [(True, _offsets(dest.type.shape, picks))])


def shuffle(v1: Any, v2: Any, mask: Sequence[int], *, loc: Any = None, ip: Any = None) -> Any:
    """Picks along the first mode of two vectors, one after the other. -1 picks any."""
    (first, *rest), elements = v1.type.shape, [*v1.to_elements(), *v2.to_elements()]
    picks = [0 if index == -1 else index for index in mask]
    places = _offsets([first + v2.type.shape[0], *rest], [picks])
    return _arch._vector(v1.dtype, [elements[at] for at in places], [len(picks), *rest])


def interleave(lhs: Any, rhs: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The elements of two vectors in turn, along the last mode."""
    *outer, last = lhs.type.shape
    pairs = zip(lhs.to_elements(), rhs.to_elements(), strict=True)
    return _arch._vector(lhs.dtype, [*itertools.chain(*pairs)], [*outer, 2 * last])


def deinterleave(source: Any, *, loc: Any = None, ip: Any = None) -> list[Any]:
    """The vectors of the even and of the odd elements along the last mode."""
    (*outer, last), elements = source.type.shape, source.to_elements()
    return [_arch._vector(source.dtype, elements[it::2], [*outer, last // 2]) for it in (0, 1)]


def fma(lhs: Any, rhs: Any, acc: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """`lhs * rhs + acc`, rounded once."""
    return _math.fma(lhs, rhs, acc)


def reduction(
    dest: Any,
    kind: Any,
    vector: Any,
    *,
    acc: Any = None,
    fastmath: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Combines `acc` and then the elements, in order, by a `CombiningKind`."""
    name = CombiningKind(kind).name.lower()
    if len(name) <= 3:
        name += "f" if dest.is_float else "i"
    operands = [*([] if acc is None else [acc]), *vector.to_elements()]
    return reduce(getattr(arith, name), operands).to(dest).ir_value()


def create_mask(result: VectorType, mask_dim_sizes: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The vector that is true where each index is below the size that is given for its mode."""
    return _vectors.create_mask(result.shape, mask_dim_sizes)


constant_mask = create_mask

__getattr__ = refuse_others(__name__)
