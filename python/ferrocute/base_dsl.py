"""Another name for `cutlass_dsl`, and the package of the aliases below it."""

from ferrocute._compat.names import refuse_others
from ferrocute.cutlass_dsl import *

__getattr__ = refuse_others(__name__)
