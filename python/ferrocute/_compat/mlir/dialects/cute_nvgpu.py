"""The operations that make atoms, which programs call for an MMA or a TMA map of their own."""

from enum import Enum
from typing import Any

from ferrocute import _core
from ferrocute._compat.mma_traits import MmaAtomType
from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute, _nvgpu
from ferrocute._types import numeric as _numeric
from ferrocute.cute.nvgpu import cpasync
from ferrocute.cute.typing import AddressSpace

MmaAtomSM80Type = MmaAtomSM89Type = MmaAtomType

TmaDataFormat = Enum(
    "TmaDataFormat",
    """U8 U16 U32 S32 U64 S64 F16_RN F32_RN F32_FTZ_RN F64_RN BF16_RN U4 U4_UNPACK_U8 U6_UNPACK_U8
    TF32_RN TF32_FTZ_RN""",
    start=0,
)

# The `internal_type` of each format that Hopper has and that does not flush subnormals.
_TYPES = {
    TmaDataFormat.U8: _numeric.Uint8,
    TmaDataFormat.U16: _numeric.Uint16,
    TmaDataFormat.U32: _numeric.Uint32,
    TmaDataFormat.S32: _numeric.Int32,
    TmaDataFormat.U64: _numeric.Uint64,
    TmaDataFormat.S64: _numeric.Int64,
    TmaDataFormat.F16_RN: _numeric.Float16,
    TmaDataFormat.F32_RN: _numeric.Float32,
    TmaDataFormat.F64_RN: _numeric.Float64,
    TmaDataFormat.BF16_RN: _numeric.BFloat16,
    TmaDataFormat.TF32_RN: _numeric.TFloat32,
    TmaDataFormat.U4: _numeric.Float4E2M1FN,
}


def get_default_tma_format(dtype: Any, unpack: bool) -> TmaDataFormat:
    """The format of a tensor map whose elements have a type."""
    name = f"U{dtype.width}_UNPACK_U8" if unpack else f"U{dtype.width}"
    own = [it for it, candidate in _TYPES.items() if candidate is dtype and not unpack]
    return own[0] if own else TmaDataFormat[name]


def _make(op: Any, tensors: tuple[Any, ...], ctas: int | None, tma_format: Any) -> Any:
    if tma_format is not None and tma_format not in _TYPES:
        raise _core.UnsupportedError(_core.located(f"the TMA format {tma_format} is not supported"))
    gmem_tensor, smem_layout, cta_v_map = tensors
    internal_type = _TYPES.get(tma_format)
    return _nvgpu.make_tma_atom(op, gmem_tensor, smem_layout, cta_v_map, ctas or 1, internal_type)


def atom_make_non_exec_tiled_tma_load(
    gmem_tensor: Any,
    smem_layout: Any,
    cta_v_map: Any,
    kind: Any,
    *,
    num_multicast: int | None = None,
    tma_format: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The atom of a load and the tensor's coordinates. `kind` is the operation's `_to_ir()`."""
    return _make(kind, (gmem_tensor, smem_layout, cta_v_map), num_multicast, tma_format)


def atom_make_non_exec_tiled_tma_store(
    gmem_tensor: Any,
    smem_layout: Any,
    cta_v_map: Any,
    *,
    tma_format: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The atom of a store and the tensor's coordinates."""
    op = cpasync.CopyBulkTensorTileS2GOp()
    return _make(op, (gmem_tensor, smem_layout, cta_v_map), 1, tma_format)


def atom_make_non_exec_tiled_tma_reduce(
    gmem_tensor: Any,
    smem_layout: Any,
    cta_v_map: Any,
    kind: Any,
    *,
    tma_format: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The atom of a reduction and the tensor's coordinates. `kind` is its op's `_to_ir()`."""
    return _make(kind, (gmem_tensor, smem_layout, cta_v_map), 1, tma_format)


def atom_make_exec_tma(input: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The atom itself, which can be executed as it is made."""
    return input


def get_tma_desc_addr(ptr: Any, src: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The generic pointer to an atom's tensor map. `ptr` is the result's type."""
    if ptr is not _cute.Pointer:
        raise TypeError(f"the address of a tensor map is a `!cute.ptr`, not {ptr}")
    return _cute.make_ptr(_numeric.Uint8, _nvgpu.tensor_map_address(src), AddressSpace.generic, 64)


class TmaDescriptorTiledType:
    """What a pointer to a tensor map points to."""

    @staticmethod
    def get() -> Any:
        """The type of bytes, since a copy takes any pointer to a tensor map."""
        return _numeric.Uint8


__getattr__ = refuse_others(__name__)
