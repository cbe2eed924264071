"""PTX's instructions by name, up to sm_90. An address is a pointer or an `Array`.

An option is a member of an enumeration, or that member's text. Each row of the compiler's table of
instructions is a function here, unless a wrapper that converts its arguments has the same name.
"""

import importlib
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core._arch import _isa
from ferrocute._types.array import Array as Array
from ferrocute.experimental.primitives._arithmetic import *
from ferrocute.experimental.primitives._matrices import *
from ferrocute.experimental.primitives._memory import *
from ferrocute.experimental.primitives._options import ENUMERATIONS as _ENUMERATIONS
from ferrocute.experimental.primitives._options import SharedSpace as SharedSpace
from ferrocute.experimental.primitives._options import WgmmaSwizzle as WgmmaSwizzle
from ferrocute.experimental.primitives._threads import *

globals().update({it: getattr(_isa, it) for it in _isa.__all__} | _ENUMERATIONS | globals())
_refuse = refuse_others(__name__)


def __getattr__(name: str) -> Any:
    """`dialect` is the module `nvvm`, which imports this one."""
    if name == "dialect":
        return importlib.import_module("ferrocute._compat.mlir.dialects.nvvm")
    return _refuse(name)
