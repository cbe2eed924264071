"""The annotations for CuTe's nested tuples of integers: shapes, strides, coordinates and tiles."""

from typing import TypeAlias, Union

from ferrocute._core._cute import Layout, ScaledBasis
from ferrocute._types.numeric import Integer

__all__ = ["Coord", "Int", "IntTuple", "Shape", "Stride", "Tile", "Tiler", "XTuple"]

Int: TypeAlias = int | Integer
IntTuple: TypeAlias = Union[int, Integer, tuple["IntTuple", ...]]  # noqa: UP007
Shape: TypeAlias = IntTuple
Stride: TypeAlias = Union[int, Integer, ScaledBasis, tuple["Stride", ...]]  # noqa: UP007
Coord: TypeAlias = Union[int, Integer, None, tuple["Coord", ...]]  # noqa: UP007
Tile: TypeAlias = Union[int, Integer, None, Layout, tuple["Tile", ...]]  # noqa: UP007
Tiler: TypeAlias = Tile
XTuple: TypeAlias = Stride | Tile
