"""Synchronising the warps of a block, and rings of stages between them."""

from ferrocute._compat.names import refuse_others
from ferrocute.pipeline._barriers import *
from ferrocute.pipeline._pipelines import *

__getattr__ = refuse_others(__name__)
