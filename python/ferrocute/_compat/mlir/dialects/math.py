"""The functions of `cute.math`. They stay precise whatever `fastmath` allows."""

from collections.abc import Callable
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import mlir_refusal
from ferrocute._core import _arch
from ferrocute.cute import math


def _each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function of a 32-bit or 64-bit integer, for vectors too."""

    def apply(x: Any) -> Any:
        if isinstance(x, _core.TensorSSA):
            return _arch._vector(x.dtype, [*map(function, x)], x.type.shape)
        return function(x).to(x.dtype)

    return apply


_OTHERS = {
    "clampf": math.clamp,
    "ctlz": _each(_arch.clz),
    "ctpop": _each(_arch.popc),
    "cttz": _each(lambda x: _arch.clz(_arch.brev(x))),
    "powf": math.pow,
}


def __getattr__(name: str) -> Callable[..., Any]:
    found = _OTHERS.get(name) or (None if name.startswith("_") else vars(math).get(name))
    if not callable(found):
        raise mlir_refusal(f"`cutlass._mlir.dialects.math.{name}`")

    def apply(*operands: Any, fastmath: Any = None, loc: Any = None, ip: Any = None) -> Any:
        result = found(*operands)
        return [it.ir_value() for it in result] if isinstance(result, tuple) else result.ir_value()

    return apply
