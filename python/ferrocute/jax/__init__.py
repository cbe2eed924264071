"""Kernels inside JAX programs. Importing this lets the process run exported ones too."""

from ferrocute._compat.names import refuse_others
from ferrocute.jax import testing as testing
from ferrocute.jax._call import cutlass_call as cutlass_call
from ferrocute.jax._call import release_compile_cache as release_compile_cache
from ferrocute.jax._load import load as load
from ferrocute.jax._types import TensorSpec as TensorSpec
from ferrocute.jax._types import cutlass_to_jax_dtype as cutlass_to_jax_dtype
from ferrocute.jax._types import cutlass_to_jax_layout_order as cutlass_to_jax_layout_order
from ferrocute.jax._types import from_dlpack as from_dlpack
from ferrocute.jax._types import jax_to_cutlass_dtype as jax_to_cutlass_dtype
from ferrocute.jax._types import jax_to_cutlass_layout_order as jax_to_cutlass_layout_order
from ferrocute.jax._xla import (
    get_export_disabled_safety_checks as get_export_disabled_safety_checks,
)

TensorMode = TensorSpec


def is_available() -> bool:
    """True: without JAX, this module cannot be imported."""
    return True


__getattr__ = refuse_others(__name__)
