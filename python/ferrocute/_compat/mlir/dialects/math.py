"""The functions of `cute.math`. They stay precise whatever `fastmath` allows."""

from collections.abc import Callable
from typing import Any

from ferrocute import _math
from ferrocute._compat.names import mlir_refusal

_RENAMED = {"absf": "abs", "absi": "abs", "powf": "pow", "fpowi": "pow"}


def __getattr__(name: str) -> Callable[..., Any]:
    found = None if name.startswith("_") else getattr(_math, _RENAMED.get(name, name), None)
    if found is None:
        raise mlir_refusal(f"`cutlass._mlir.dialects.math.{name}`")
    return lambda *operands, fastmath=None, loc=None, ip=None: found(*operands)
