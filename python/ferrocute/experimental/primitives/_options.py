"""The enumerations of the primitives' options, and what the primitives' wrappers share."""

from collections.abc import Callable
from enum import Enum, IntEnum
from functools import wraps
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch
from ferrocute._types.array import Array


def _enumeration(name: str, words: tuple[str, ...]) -> Any:
    members = {it.upper().replace("::", "_").replace(".", "_"): it for it in words}
    return Enum(name, members, type=str, module=__package__)


ENUMERATIONS = {name: _enumeration(name, words) for name, words in _arch._enumerations()}
for _name, _aliases in {
    "BarrierRedux": "BarrierReduction",
    "EvictPriority": "L1EvictKind",
    "MMAType": "WGMMAType",
    "MemScope": "MBarrierScope",
    "ReductionOp": "CpReduceOp TMARedux",
    "ReductionType": "CpReduceType",
    "SaturationMode": "SaturationModeKind",
}.items():
    ENUMERATIONS.update(dict.fromkeys(_aliases.split(), ENUMERATIONS[_name]))

SharedSpace = Enum("SharedSpace", {"shared_cta": "cta", "shared_cluster": "cluster"})
WgmmaSwizzle = IntEnum("WgmmaSwizzle", "INTERLEAVE SWIZZLE_128B SWIZZLE_64B SWIZZLE_32B", start=0)


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function take `loc` and `ip`, which the tracer does not need."""

    @wraps(function)
    def call(*args: Any, loc: Any = None, ip: Any = None, **named: Any) -> Any:
        return function(*args, **named)

    return call


def invalid(message: str) -> Exception:
    """The error for a wrong argument, at the user's line."""
    return _core.CompileValueError(_core.located(message))


def pointer(addr: Any) -> Any:
    """The pointer itself, or the one to an `Array`'s first element."""
    return addr.data_ptr() if isinstance(addr, Array) else addr
