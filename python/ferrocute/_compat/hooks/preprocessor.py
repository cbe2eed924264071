"""`cutlass.base_dsl.ast_preprocessor`: a pass over a function's syntax that libraries extend."""

from __future__ import annotations

import ast
from typing import Any

from ferrocute._compat.hooks.sealed import Sealed
from ferrocute._compat.names import refuse_others


class DSLPreprocessor(ast.NodeTransformer, metaclass=Sealed):
    """Visits each jit function and kernel before its control flow is rewritten.

    It changes nothing until a `visit_*` method is replaced. A replacement returns plain Python.
    """

    _HOOKS = ("visit_",)

    def _keep(self, node: ast.AST) -> Any:
        return self.generic_visit(node)

    visit_Assert = visit_Assign = visit_AugAssign = visit_BoolOp = visit_Call = _keep
    visit_Compare = visit_For = visit_FunctionDef = visit_If = visit_IfExp = _keep
    visit_UnaryOp = visit_While = visit_With = _keep


def is_patched() -> bool:
    """Whether a `visit_*` method has been replaced."""
    methods = [it for name, it in vars(DSLPreprocessor).items() if name.startswith("visit_")]
    return any(method is not DSLPreprocessor._keep for method in methods)


__getattr__ = refuse_others(__name__)
