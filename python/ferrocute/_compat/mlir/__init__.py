"""The names of MLIR that go with inline PTX. Ferrocute has no MLIR, and refuses the others."""

from ferrocute._compat.names import refuse_others

__getattr__ = refuse_others(__name__)
