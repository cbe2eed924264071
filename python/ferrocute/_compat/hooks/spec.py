"""`cutlass.base_dsl.tvm_ffi_builder.spec`: how `_convert_single_arg` says an argument is passed."""

from ferrocute._compat.names import refuse_others


class Param:
    """An argument that is passed as its annotation and its value say."""

    def __init__(self, name: str) -> None:
        self.name = name


class ConstNone(Param):
    """An argument that is known while compiling, and for which a call passes `None`."""


__getattr__ = refuse_others(__name__)
