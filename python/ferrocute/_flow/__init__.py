"""Python's control flow on run-time values, and kernels."""

from ferrocute._flow.annotations import (
    annotation_code,
    evaluate_annotation,
    keep_locals,
    parameter_type,
)
from ferrocute._flow.call import Constexpr, inline, is_constexpr
from ferrocute._flow.generate import (
    LoopUnroll,
    for_generate,
    if_generate,
    while_generate,
    yield_out,
)
from ferrocute._flow.kernel import Kernel, kernel
from ferrocute._flow.operations import Range as range
from ferrocute._flow.operations import const_expr, range_constexpr
from ferrocute._flow.protocol import extract_mlir_values, new_from_mlir_values

__all__ = [
    "Constexpr",
    "LoopUnroll",
    "Kernel",
    "const_expr",
    "extract_mlir_values",
    "for_generate",
    "if_generate",
    "inline",
    "is_constexpr",
    "kernel",
    "new_from_mlir_values",
    "range",
    "range_constexpr",
    "annotation_code",
    "evaluate_annotation",
    "keep_locals",
    "parameter_type",
    "while_generate",
    "yield_out",
]
