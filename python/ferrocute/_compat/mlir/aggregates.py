"""The tables of numbers that programs fill with `llvm.alloca` and pass to a kernel by value."""

from __future__ import annotations

from typing import Any

from ferrocute import _core
from ferrocute._compat.mlir import ir
from ferrocute._compat.names import mlir_refusal
from ferrocute._core import _arch, _math
from ferrocute._types.numeric import NumericMeta


def _leaves(kind: Any) -> list[Any]:
    if isinstance(kind, ir.StructType):
        return [leaf for field in kind.body for leaf in _leaves(field)]
    if isinstance(kind, ir.ArrayType):
        return _leaves(kind.element_type) * kind.num_elements
    return [kind]


class TablePointer:
    """A pointer into a struct or an array of numbers of one type.

    The numbers are traced values and have no address. So host code can fill a table, and a kernel
    gets those that it reads as parameters.
    """

    def __init__(self, numbers: list[Any], index: Any = 0) -> None:
        self.numbers, self.index = numbers, index

    @staticmethod
    def allocate(kind: Any, count: int) -> TablePointer:
        """The start of so many new structs or arrays, which hold zeros."""
        leaves = _leaves(kind) * count
        if len(set(leaves)) != 1 or not isinstance(leaves[0], NumericMeta):
            raise mlir_refusal("`llvm.alloca` of a struct with fields of several types")
        return TablePointer([leaf(0) for leaf in leaves])

    def _check(self, dtype: Any) -> None:
        if not isinstance(dtype, NumericMeta) or dtype.width != self.numbers[0].width:
            raise mlir_refusal(f"an access of {dtype} to a table of {self.numbers[0].dtype}")
        if not _core.is_dynamic_number(self.index) and not 0 <= self.index < len(self.numbers):
            message = f"index {self.index} is outside a table of {len(self.numbers)} numbers"
            raise _core.CompileValueError(_core.located(message))

    def offset(self, dtype: Any, count: Any) -> TablePointer:
        """The pointer so many numbers further on."""
        self._check(dtype)
        return TablePointer(self.numbers, self.index + count)

    def load(self, dtype: Any) -> Any:
        """The number that it points to."""
        self._check(dtype)
        found = self.numbers[0]
        for at, number in enumerate(self.numbers[1:], 1):
            found = _math._select(self.index == at, number, found)
        return _arch._bit_cast(dtype, found)

    def store(self, value: Any) -> None:
        """Sets the number that it points to."""
        self._check(value.dtype)
        value = _arch._bit_cast(self.numbers[0].dtype, value)
        for at, number in enumerate(self.numbers):
            self.numbers[at] = _math._select(self.index == at, value, number)
