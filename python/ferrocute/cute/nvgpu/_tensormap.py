"""Keeps the TMA descriptors that a kernel changes."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _cute, _nvgpu
from ferrocute.cute.typing import AddressSpace

TensorMapUpdateMode = Enum("TensorMapUpdateMode", "GMEM SMEM")


class TensorMapManager:
    """Changes descriptors in global memory: in place, or by way of copies in shared memory."""

    def __init__(
        self, tensormap_update_mode: TensorMapUpdateMode, bytes_per_tensormap: int
    ) -> None:
        if bytes_per_tensormap != 128:
            message = f"a TMA descriptor has 128 bytes, not {bytes_per_tensormap}"
            raise _core.CompileValueError(_core.located(message))
        self.tensormap_update_mode = TensorMapUpdateMode(tensormap_update_mode)
        self.bytes_per_tensormap = bytes_per_tensormap

    def get_tensormap_ptr(
        self, ptr: Any, address_space: Any = AddressSpace.gmem, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The pointer to the descriptor at an address."""
        return _cute.make_ptr(ptr.dtype, ptr, address_space)

    def init_tensormap_from_atom(
        self, copy_atom: Any, dst_ptr: Any, warp_id: Any, *, loc: Any = None, ip: Any = None
    ) -> None:
        """That warp copies an atom's descriptor to where it will be changed."""
        _nvgpu.init_descriptor(copy_atom, dst_ptr, warp_id)

    def fence_tensormap_initialization(self, *, loc: Any = None, ip: Any = None) -> None:
        """Orders those copies before the updates."""
        if self.tensormap_update_mode == TensorMapUpdateMode.GMEM:
            _arch.fence_acq_rel_cta()

    def update_tensormap(
        self,
        tensor_gmem: Sequence[Any],
        tma_copy_atom: Sequence[Any],
        tensormap_gmem_ptr: Sequence[Any],
        warp_id: Any,
        tensormap_smem_ptr: Sequence[Any],
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        """That warp waits for its stores, points descriptors at tensors and releases them."""
        is_staged = self.tensormap_update_mode == TensorMapUpdateMode.SMEM
        staged = tensormap_smem_ptr if is_staged else None
        _nvgpu.update_descriptors(tma_copy_atom, tensor_gmem, tensormap_gmem_ptr, warp_id, staged)

    def fence_tensormap_update(
        self, tensormap_ptr: Any, *, loc: Any = None, ip: Any = None
    ) -> None:
        """Lets the thread's later copies see an update."""
        _nvgpu.fence_tma_desc_acquire(tensormap_ptr)
