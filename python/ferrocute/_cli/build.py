"""Finds and compiles the Python functions that `ferrocute build` is asked for, on its threads."""

import difflib
import functools
import importlib.util
import inspect
import os
import sys
import threading
import traceback
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

from ferrocute import _core, cute
from ferrocute._compat import importer

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LOCK = threading.Lock()


@functools.cache
def _load(path: str) -> ModuleType:
    """Imports a file, with its folder on the path and `cutlass` meaning Ferrocute."""
    importer.answer_cutlass()
    folder, name = os.path.dirname(path), os.path.splitext(os.path.basename(path))[0]
    if folder not in sys.path:
        sys.path.insert(0, folder)
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == path:
            return sys.modules[name]
        name += "_"
    loader = SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _unknown(what: str, word: str, known: Any) -> LookupError:
    nearest = difflib.get_close_matches(word, [it for it in known if it[0] != "_"], 1, 0)
    advice = f"; did you mean `{nearest[0]}`?" if nearest else ""
    return LookupError(f"unknown {what} `{word}`{advice}")


def _find(file: str, attribute: str, init: dict[str, Any]) -> Any:
    with _LOCK:
        target: Any = _load(os.path.realpath(file))
    for name in attribute.split("."):
        if not hasattr(target, name):
            raise _unknown("name", name, dir(target))
        target = getattr(target, name)
    if isinstance(target, type):
        target = target(**init)
    elif init:
        raise TypeError(f"`{attribute}` is not a class, so it takes no `init`")
    is_function = hasattr(target, "__wrapped__") or isinstance(
        target, (FunctionType, functools.partial)
    )
    return target if is_function or not callable(target) else target.__call__


def compile_variant(
    file: str,
    attribute: str,
    declared: dict[str, Any],
    constants: dict[str, Any],
    init: dict[str, Any],
    options: str,
) -> _core.CompiledFunction | str:
    """The compiled function, or why there is none. A parameter's default counts as a constant."""
    try:
        target = _find(file, attribute, init)
        parameters = inspect.signature(target).parameters
        if all(it.kind != it.VAR_KEYWORD for it in parameters.values()):
            for name in declared | constants:
                if name not in parameters:
                    raise _unknown("parameter", name, parameters)
        if both := sorted(declared.keys() & constants.keys()):
            raise TypeError(f"`{both[0]}` is both in the signature and a constant")
        defaults = {
            name: it.default for name, it in parameters.items() if it.default is not it.empty
        }
        fixed = {name: it for name, it in (defaults | constants).items() if name not in declared}
        return cute.compile[options](functools.partial(target, **fixed), **declared)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [it for it in frames if not it.filename.startswith((_PACKAGE, "<frozen "))]
        summary = "".join(traceback.format_exception_only(error)).rstrip()
        return "\n".join([summary, *(text.rstrip() for text in traceback.format_list(own[-8:]))])
