"""Math on numbers and tensor values. `fastmath=True` allows the hardware's approximations."""

from enum import Enum
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _math
from ferrocute._core._math import *

absf = absi = _math.abs
fpowi = ipowi = _math.pow


class RoundingMode(Enum):
    """How a result that a float cannot hold is rounded."""

    NEAREST_EVEN = "rn"
    ZERO = "rz"
    UP = "rp"
    DOWN = "rm"


def sub(x: Any, y: Any, fastmath: bool = False, *, loc: Any = None, ip: Any = None) -> Any:
    """`x - y`."""
    return x - y


def neg(x: Any, fastmath: bool = False, *, loc: Any = None, ip: Any = None) -> Any:
    """`-x`."""
    return -x


def sincos(x: Any, fastmath: bool = False, *, loc: Any = None, ip: Any = None) -> tuple[Any, Any]:
    """The sine and the cosine."""
    return _math.sin(x, fastmath), _math.cos(x, fastmath)


__getattr__ = refuse_others(__name__)
