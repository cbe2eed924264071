"""PTX's instructions by name, up to sm_90. An address is a pointer or an `Array`.

An option is a member of an enumeration, or that member's text.
"""

from ferrocute._compat.names import refuse_others
from ferrocute.experimental.primitives._arithmetic import *
from ferrocute.experimental.primitives._copies import *
from ferrocute.experimental.primitives._enums import *
from ferrocute.experimental.primitives._matrices import *
from ferrocute.experimental.primitives._mbarriers import *
from ferrocute.experimental.primitives._memory import *
from ferrocute.experimental.primitives._threads import *

__getattr__ = refuse_others(__name__)
