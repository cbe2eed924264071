"""The same as `ferrocute.testing`."""

from ferrocute._compat.names import refuse_others
from ferrocute.testing import *

__getattr__ = refuse_others(__name__)
