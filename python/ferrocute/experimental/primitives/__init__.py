"""PTX's instructions by name, up to sm_90. An address is a pointer or an `Array`.

An option is a member of an enumeration, or that member's text.
"""

import importlib

from ferrocute._compat.names import refuse_others
from ferrocute._types.array import Array as Array
from ferrocute.experimental.primitives._arithmetic import *
from ferrocute.experimental.primitives._copies import *
from ferrocute.experimental.primitives._enums import *
from ferrocute.experimental.primitives._matrices import *
from ferrocute.experimental.primitives._mbarriers import *
from ferrocute.experimental.primitives._memory import *
from ferrocute.experimental.primitives._threads import *

_refuse = refuse_others(__name__)


def __getattr__(name: str) -> object:
    """`dialect` is the module `nvvm`, which imports this one."""
    if name == "dialect":
        return importlib.import_module("ferrocute._compat.mlir.dialects.nvvm")
    return _refuse(name)
