"""The names of MLIR that go with inline PTX. Ferrocute has no MLIR, and refuses the others."""

from ferrocute._compat.names import refuse_others

# What stands for a run-time index in a list of MLIR's constant ones.
MLIR_DYNAMIC_INDEX = -(2**31)

__getattr__ = refuse_others(__name__)
