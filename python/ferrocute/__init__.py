"""Ferrocute: an open CuTe compiler."""

from ferrocute import _core as _core
from ferrocute import base_dsl as base_dsl
from ferrocute import cuda as cuda
from ferrocute import cute as cute
from ferrocute import cutlass_dsl as cutlass_dsl
from ferrocute import kernels as kernels
from ferrocute import memory as memory
from ferrocute import ops as ops
from ferrocute import pipeline as pipeline
from ferrocute import tensor_utils as tensor_utils
from ferrocute import testing as testing
from ferrocute import utils as utils
from ferrocute import vector as vector
from ferrocute._compat.errors import *
from ferrocute._compat.mlir.ir import InsertionPoint as InsertionPoint
from ferrocute._compat.mlir.ir import Location as Location
from ferrocute._compat.names import refuse_others
from ferrocute._compat.switch import disable as disable
from ferrocute._compat.switch import enable as enable
from ferrocute._compat.versions import *
from ferrocute._core import CompileError as CompileError
from ferrocute._core import CompileRuntimeError as CompileRuntimeError
from ferrocute._core import CompileTypeError as CompileTypeError
from ferrocute._core import CompileValueError as CompileValueError
from ferrocute._core import Picture as Picture
from ferrocute._core import UnsupportedError as UnsupportedError
from ferrocute._core import memory_report as memory_report
from ferrocute._core import picture as picture
from ferrocute._core import simulate as simulate
from ferrocute._core import simulate_ptx as simulate_ptx
from ferrocute._core._cute import Swizzle as Swizzle
from ferrocute._flow import Constexpr as Constexpr
from ferrocute._flow import const_expr as const_expr
from ferrocute._flow import extract_mlir_values as extract_mlir_values
from ferrocute._flow import for_generate as for_generate
from ferrocute._flow import if_generate as if_generate
from ferrocute._flow import new_from_mlir_values as new_from_mlir_values
from ferrocute._flow import range as range
from ferrocute._flow import range_constexpr as range_constexpr
from ferrocute._flow import while_generate as while_generate
from ferrocute._flow import yield_out as yield_out
from ferrocute._jit.hints import register_jit_arg_adapter as register_jit_arg_adapter
from ferrocute._types.array import Array as Array
from ferrocute._types.array import make_array_view as make_array_view
from ferrocute._types.builtins import *
from ferrocute._types.numeric import *
from ferrocute._types.pointers import apply_swizzle as apply_swizzle
from ferrocute._types.pointers import inttoptr as inttoptr
from ferrocute._types.pointers import load_swizzled as load_swizzled
from ferrocute._types.pointers import store_swizzled as store_swizzled
from ferrocute.cute._tuples import is_int_tuple as is_int_tuple
from ferrocute.cute._tuples import is_integer as is_integer
from ferrocute.cute.runtime import sym_int as sym_int
from ferrocute.cute.runtime import sym_int32 as sym_int32
from ferrocute.cute.runtime import sym_int64 as sym_int64
from ferrocute.cute.typing import *
from ferrocute.vector import full as full
from ferrocute.vector import full_like as full_like
from ferrocute.vector import print_nd_vector as print_nd_vector

__getattr__ = refuse_others(__name__)
