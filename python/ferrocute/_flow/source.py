"""Finds the source of a function, and proves it by compiling it to the function's own code."""

from __future__ import annotations
import __future__

import ast
import linecache
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from ferrocute import _core
from ferrocute._flow.fingerprint import fingerprint
from ferrocute._flow.markers import OPERATIONS
from ferrocute._flow.rewrite import Function, rewrite


class Definition:
    """The syntax that may have become some code, and the class that it is in."""

    def __init__(self, code: CodeType, node: Function, owner: str | None) -> None:
        self.code, self.node, self.owner = code, node, owner
        # False if an import hook changed the code, so that only the file's age vouches for it.
        self.is_exact = True

    def compiled(self, imported: list[str]) -> CodeType:
        """Compiles it among the same names. Python treats imported ones differently."""
        code, node = self.code, self.node
        free = [name for name in code.co_freevars if name != "__class__" or not self.owner]
        name = self.owner or getattr(node, "name", OPERATIONS)
        lines = [f"import {module}" for module in imported]
        lines.append(f"def _({', '.join([*free, OPERATIONS])}):")
        lines.append(" pass" if name in (*free, OPERATIONS) else f" global {name}")
        lines.append(f" class {self.owner}: pass" if self.owner else " pass")
        tree: Any = ast.parse("\n".join(lines))
        body = tree.body[-1].body[-1].body if self.owner else tree.body[-1].body
        body.append(
            ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
        )
        return next(_namesakes(_compile(tree, code), code, last_first=True))

    def is_proved(self, imported: list[str]) -> bool:
        """Whether it compiles to the code."""
        try:
            return fingerprint(self.compiled(imported)) == fingerprint(self.code)
        except SyntaxError:
            return False

    def rewritten(self, patch: Callable[[Any], Any] | None = None) -> CodeType | None:
        """The code with its control flow rewritten, if it has any. This uses up the syntax.

        `patch` is a library's own pass over the syntax, which comes first.
        """
        if patch:
            self.node = ast.fix_missing_locations(patch(self.node))
        return self.compiled([]) if rewrite(self.node, self.owner) or patch else None


def _compile(tree: Any, like: CodeType) -> CodeType:
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(tree, like.co_filename, "exec", flags, dont_inherit=True)


def _namesakes(outer: CodeType, like: CodeType, last_first: bool = False) -> Iterator[CodeType]:
    for inner in outer.co_consts[:: -1 if last_first else 1]:
        if isinstance(inner, CodeType):
            is_wrapper = last_first and outer.co_name == "<module>"
            if not is_wrapper and (inner.co_name, inner.co_firstlineno) == (
                like.co_name,
                like.co_firstlineno,
            ):
                yield inner
            yield from _namesakes(inner, like, last_first)


def _definitions(tree: ast.AST, code: CodeType, owner: str | None) -> Iterator[Definition]:
    """The functions of a tree that have the name and the first line of the code."""
    for node in ast.iter_child_nodes(tree):
        first = min([it.lineno for it in getattr(node, "decorator_list", ())], default=None)
        first = first or getattr(node, "lineno", 0)
        if not first <= code.co_firstlineno <= (getattr(node, "end_lineno", None) or sys.maxsize):
            continue
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            if (getattr(node, "name", "<lambda>"), first) == (code.co_name, code.co_firstlineno):
                yield Definition(code, node, owner)
        yield from _definitions(node, code, node.name if isinstance(node, ast.ClassDef) else owner)


def _excerpt(lines: list[str], code: CodeType) -> str:
    """The lines that probably define the code, at their places. A file takes longer to parse."""
    start = code.co_firstlineno - 1
    end = max(line or 0 for _, _, line in code.co_lines())
    first = "".join(lines[start : start + 1])
    margin = len(first) - len(first.lstrip())
    while end < len(lines) and (lines[end][: margin + 1].strip() in ("", "#", ")", "]", "}")):
        end += 1
    return "\n" * (start - bool(margin)) + "if 1:\n" * bool(margin) + "".join(lines[start:end])


def _parse(text: str, code: CodeType) -> ast.AST:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text, code.co_filename)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@lru_cache(maxsize=4)
def _imported(text: str) -> list[str]:
    """The names that a file probably imports."""
    imports = re.findall(r"\n(?:from \S+ )?import (\([^)]*|.*)", "\n" + text)
    return list(dict.fromkeys(re.findall(r"(?<![.\w])\w+", " ".join(imports))))


def _search(function: FunctionType, lines: list[str]) -> Definition | None:
    code = function.__code__
    scopes = getattr(code, "co_qualname", function.__qualname__).split(".")
    pairs = zip(scopes, scopes[1:], strict=False)
    owners = [name for name, inner in pairs if "<locals>" not in (name, inner)]
    modules = [name for name in _imported("".join(lines)) if name in function.__globals__]
    excerpt = _parse(_excerpt(lines, code), code)
    for found in _definitions(excerpt, code, owners[-1] if owners else None):
        if found.is_proved(modules):
            return found

    tree = _parse("".join(lines), code)
    candidates = list(_definitions(tree, code, None))
    if len(candidates) == 1:
        if _is_hooked(function) and _predates_process(code.co_filename):
            candidates[0].is_exact = False
            return candidates[0]
        try:
            if fingerprint(code) in map(fingerprint, _namesakes(_compile(tree, code), code)):
                return candidates[0]
        except SyntaxError:
            pass  # A notebook's cell can hold what a module cannot.
    # A notebook compiles each statement by itself, without the imports.
    return next((it for it in candidates if it.is_proved([]) or it.is_proved(modules)), None)


def _is_hooked(function: FunctionType) -> bool:
    """Whether the module may have been changed as it was imported, as pytest does."""
    loader = function.__globals__.get("__loader__")
    return loader is not None and "importlib" not in getattr(loader, "__module__", "importlib")


def _predates_process(path: str) -> bool:
    try:
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
        return os.stat(path).st_ctime < time.time() - age
    except OSError:
        return False


def find(function: FunctionType) -> Definition | None:
    """The definition of a function, unless it has no source. One that has changed is an error."""
    code = function.__code__
    name = code.co_filename
    if name.startswith("<") and not linecache.getlines(name):
        # The program of `python -c` is among the interpreter's arguments.
        texts = [text for text in sys.orig_argv[1:] if "def " in text or "lambda" in text]
        found = (_search(function, text.splitlines(keepends=True)) for text in texts)
        return next(filter(None, found), None)
    cached = linecache.getlines(name, function.__globals__)
    if cached and (definition := _search(function, cached)):
        return definition
    linecache.checkcache(name)
    lines = linecache.getlines(name, function.__globals__)
    if lines != cached and (definition := _search(function, lines)):
        return definition
    if not lines or name.startswith("<"):
        return None
    raise _core.CompileRuntimeError(
        f"{name}:{code.co_firstlineno}: the source of `{code.co_name}` is not what was imported; "
        "if the file has been edited, reload its module or run the program again"
    )
