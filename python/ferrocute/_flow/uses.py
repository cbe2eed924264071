"""How a function's syntax uses its variables, in the form that the engine's `Use` reads.

A use is a name, or `(name, attributes, is_store, indices)` for `name.a.b` and `name.a.b[i][j]`. A
run-time branch or loop records only what its uses lead to. An import is a use whose name is
`import MODULE`.

An index is a name, `(constant,)`, or a function with its operands: `tuple`, `str`, or one of the
module `operator`.
"""

from __future__ import annotations

import ast
from typing import Any

Use = str | tuple[str, tuple[str, ...], bool, tuple[Any, ...]]

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.RShift: "rshift",
}


def name_of(use: Use) -> str:
    """The variable that a use starts at."""
    return use if isinstance(use, str) else use[0]


def without_index(use: Use) -> Use:
    """A use that leads to every item, for code in which the index may mean something else."""
    return use if isinstance(use, str) else (*use[:3], ())


def split(node: ast.expr) -> tuple[ast.expr, tuple[str, ...]]:
    """An expression as what stands before its last attributes, and those."""
    attributes: list[str] = []
    while type(node) is ast.Attribute:
        attributes.append(node.attr)
        node = node.value
    return node, tuple(reversed(attributes))


def index_of(node: Any) -> Any:
    """An index that can be computed ahead of its statement, or else None."""
    kind = type(node)
    if kind is ast.Name:
        return None if node.id.startswith("__") else node.id
    if kind is ast.Constant:
        return (node.value,) if type(node.value) in (int, str) else None
    parts: tuple[Any, ...]
    if kind is ast.BinOp:
        parts = (_OPERATORS.get(type(node.op)), index_of(node.left), index_of(node.right))
    elif kind is ast.UnaryOp and type(node.op) is ast.USub:
        parts = ("sub", (0,), index_of(node.operand))
    elif kind is ast.Tuple and node.elts:
        parts = ("tuple", *map(index_of, node.elts))
    elif kind is ast.Call and getattr(node.func, "id", None) == "str" and len(node.args) == 1:
        parts = ("str", None if node.keywords else index_of(node.args[0]))
    else:
        return None
    return None if None in parts else parts


def imports(node: ast.Import | ast.ImportFrom) -> list[Use]:
    """The uses of an import."""
    if isinstance(node, ast.Import):
        return [f"import {it.name}" for it in node.names]
    return [(f"import {node.module or ''}", (it.name,), False, ()) for it in node.names]
