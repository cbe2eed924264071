"""Barriers between the warps of a CTA or cluster, and the pipelines that are built of them."""

from ferrocute._compat.names import refuse_others
from ferrocute.pipeline._barriers import *
from ferrocute.pipeline._pipelines import *

__getattr__ = refuse_others(__name__)
