"""The rewritten code of each function: from memory, from the disk cache, or from its source."""

from __future__ import annotations

import gc
import marshal
import os
import sys
import weakref
from types import CodeType, FunctionType
from typing import Any

from ferrocute import _core
from ferrocute._compat import hooks
from ferrocute._flow.fingerprint import fingerprint

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The flags of generators, coroutines and asynchronous generators.
_SUSPENDS = 0x20 | 0x80 | 0x200

# By the address of some code: a reference that removes the entry with it, its translation unless
# that is the code itself, and what to tell the user if it has no source.
_TRANSLATIONS: dict[int, tuple[Any, CodeType | None, str | None]] = {}


def translation(function: FunctionType) -> tuple[CodeType, str | None]:
    """The code to run for a function, and the reason if it could not be rewritten."""
    code = function.__code__
    if (known := _TRANSLATIONS.get(id(code))) is None:
        rewritten, trouble = _translate(function)
        known = _remember(code, rewritten, trouble)
        if rewritten:
            _remember_nested(rewritten)
    return known[1] or code, known[2]


def _remember(code: CodeType, rewritten: CodeType | None, trouble: str | None) -> Any:
    key, table = id(code), _TRANSLATIONS
    table[key] = (weakref.ref(code, lambda _: table.pop(key, None)), rewritten, trouble)
    return table[key]


def _remember_nested(code: CodeType) -> None:
    """The functions inside a rewritten one are rewritten already."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _remember(inner, None, None)
            _remember_nested(inner)


def _translate(function: FunctionType) -> tuple[CodeType | None, str | None]:
    code = function.__code__
    if code.co_flags & _SUSPENDS:
        return None, f"`{code.co_name}` is a generator, whose control flow is left to Python"
    folder = os.path.dirname(__file__)
    files = [os.stat(os.path.join(folder, name)) for name in ("rewrite.py", "uses.py")]
    versions = (sys.version, sys.flags.optimize, [(it.st_mtime_ns, it.st_size) for it in files])
    key = repr((versions, code.co_filename, function.__qualname__, fingerprint(code)))
    # What a library's pass over the syntax depends on is unknown, so its results are not stored.
    patch = None if code.co_filename.startswith(_PACKAGE) else hooks.source_patch()
    if not patch and (stored := _core.read_note(key)) is not None:
        return marshal.loads(stored), None

    from ferrocute._flow import source

    # Syntax trees have many nodes and no cycles, and would set off collections of the whole heap.
    collects = gc.isenabled()
    gc.disable()
    try:
        found = source.find(function)
        rewritten = found.rewritten(patch) if found else None
    finally:
        if collects:
            gc.enable()
    if found is None:
        return None, (
            f"{code.co_filename}:{code.co_firstlineno}: `{code.co_name}` has no source text, so it "
            "cannot branch or loop on run-time values; define it in a file or a notebook"
        )
    if found.is_exact and not patch:
        _core.write_note(key, marshal.dumps(rewritten))
    return rewritten, None
