"""The private parts of CuTe DSL that libraries patch, and what a patch of each does here.

| Hook point | Module | A patch |
|---|---|---|
| `DSLPreprocessor.visit_*` | `preprocessor` | takes effect |
| `__getitem__`, `__setitem__` of tensors | `indexing` | takes effect |
| `_convert_single_arg` | `converter` | is run, and refused if it changes an argument |
| `_build_kernel_attrs` | here | is run, and refused if it adds an attribute |
| `load_cubin_module_data` | here | is refused, since a bundle loads its own code |
| `get_device_attribute`, `BaseDSL.print_warning` | `dsl` | is harmless: compiling uses neither |
| any other method of `BaseDSL` or `DSLPreprocessor` | `sealed` | is refused |

`preprocessor`, `converter` and `spec` are imported only by a program that asks for them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ferrocute._compat.hooks.sealed import refusal

if TYPE_CHECKING:
    import ast


def _is_replaced(module: str, name: str) -> bool:
    function = getattr(sys.modules[module], name)
    return getattr(function, "__code__", None) is not _ORIGINALS[name]


# The code of each function that `watched` marks.
_ORIGINALS: dict[str, Any] = {}


def watched(function: Any) -> Any:
    """Marks a function of a module whose replacement has to be noticed."""
    _ORIGINALS[function.__name__] = function.__code__
    return function


def source_patch() -> Callable[[ast.AST], ast.AST] | None:
    """What the patches of `DSLPreprocessor` make of a function's syntax, if there are any."""
    module = sys.modules.get(f"{__name__}.preprocessor")
    return module.DSLPreprocessor().visit if module and module.is_patched() else None


def check_compile(arguments: Iterable[tuple[str, Any, Any]]) -> None:
    """Refuses the patches that would change a function with these names, annotations and values."""
    if _is_replaced("ferrocute.cuda", "load_cubin_module_data"):
        raise refusal("load_cubin_module_data", "read the `cubin` of the compiled function")
    module = sys.modules.get(f"{__name__}.converter")
    if module and _is_replaced(module.__name__, "_convert_single_arg"):
        module.check(arguments)


def check_launch(settings: dict[str, Any]) -> None:
    """Refuses the patches that would change a kernel that is launched with these settings."""
    if _is_replaced("ferrocute.cutlass_dsl", "_build_kernel_attrs"):
        module = sys.modules["ferrocute.cutlass_dsl"]
        if attributes := module._build_kernel_attrs(SimpleNamespace(**settings)):
            raise refusal(
                "_build_kernel_attrs", f"it adds {list(attributes)}; use the options of `launch`"
            )
