"""MLIR's dialects. Programs often import ones that they never use, so only a use is refused."""

from ferrocute._compat.names import refuse_others

__getattr__ = refuse_others(__name__)
