"""Synchronising the warps of a block, and rings of stages between them."""

from ferrocute._barriers import *
from ferrocute._compat.names import refuse_others
from ferrocute._pipelines import *

__getattr__ = refuse_others(__name__)
