"""The layout of scale factors in global memory, which kernels for any architecture may share."""

from dataclasses import dataclass
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute
from ferrocute.cute.nvgpu import OperandMajorMode


@dataclass(frozen=True)
class BlockScaledBasicChunk:
    """A chunk of 128 by 4 scale factors. Each of them scales `sf_vec_size` elements."""

    sf_vec_size: int
    major_mode: Any = OperandMajorMode.K

    @property
    def layout(self) -> Any:
        """Maps the coordinate of an element to the offset of its scale factor."""
        rows, scaled = ((32, 4), (16, 4)), ((self.sf_vec_size, 4), (0, 1))
        modes = (rows, scaled) if self.major_mode.name == "K" else (scaled, rows)
        return _cute.make_layout(*zip(*modes, strict=True))


def tile_atom_to_shape_SF(Shape: Any, sf_vec_size: int, *, loc: Any = None, ip: Any = None) -> Any:
    """The layout of the scale factors of an operand `(MN, K, L)`: chunks along K, MN and then L."""
    return _cute.tile_to_shape(BlockScaledBasicChunk(sf_vec_size).layout, Shape, (2, 1, 3))


__getattr__ = refuse_others(__name__)
