"""What programs use to build operations and control flow of their own."""

from types import MappingProxyType
from typing import Any

from ferrocute._compat.errors import *
from ferrocute._compat.hooks import watched
from ferrocute._compat.hooks.dsl import BaseDSL
from ferrocute._compat.mlir import ir as ir
from ferrocute._compat.mlir import types
from ferrocute._compat.names import refuse_others
from ferrocute._compat.versions import *
from ferrocute._core import CompiledFunction
from ferrocute._core import CompileError as CompileError
from ferrocute._flow import Constexpr as Constexpr
from ferrocute._flow import LoopUnroll as LoopUnroll
from ferrocute._flow import const_expr as const_expr
from ferrocute._flow import extract_mlir_values as extract_mlir_values
from ferrocute._flow import for_generate as for_generate
from ferrocute._flow import if_generate as if_generate
from ferrocute._flow import new_from_mlir_values as new_from_mlir_values
from ferrocute._flow import range_constexpr as range_constexpr
from ferrocute._flow import while_generate as while_generate
from ferrocute._flow import yield_out as yield_out
from ferrocute._jit import hints
from ferrocute._jit.options import *
from ferrocute._types.builtins import *
from ferrocute._types.numeric import *
from ferrocute.cuda import DSLCudaRuntimeError as DSLCudaRuntimeError
from ferrocute.cute.typing import get_mlir_types as get_mlir_types

T = types
CuTeDSL = BaseDSL
JitCompiledFunction = CompiledFunction


class JitArgAdapterRegistry:
    """The adapters that make arguments out of instances of a program's own classes."""

    jit_arg_adapter_registry = MappingProxyType(hints._ADAPTERS)
    register_jit_arg_adapter = staticmethod(hints.register_jit_arg_adapter)


def is_dynamic_expression(value: Any) -> bool:
    """Whether a value, or a part of it, is known only at run time."""
    return bool(extract_mlir_values(value))


def extract_mlir_attributes(obj: Any) -> list[Any]:
    """The attributes of each of an object's run-time values as a parameter. There are none."""
    return [{} for _ in extract_mlir_values(obj)]


@watched
def _build_kernel_attrs(config: Any) -> dict[str, Any]:
    """The attributes that a kernel gets beyond the options of its launch. There are none."""
    return {}


__getattr__ = refuse_others(__name__)
