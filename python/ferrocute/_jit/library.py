"""Which functions and classes belong to a library, whose results depend on their arguments alone.

Guards need not read such code. It is known by the file that it came from or by its identity, since
a program's own functions, classes and modules can have any name.
"""

from __future__ import annotations

import builtins
import functools
import os
import sys
import types
from typing import Any

from ferrocute import _core
from ferrocute._jit import bytecode

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(types.__file__) + os.sep
_PURE_MODULES = set(
    "abc _abc bisect _bisect builtins cmath collections _collections _collections_abc contextlib "
    "copy copyreg dataclasses enum fractions functools _functools heapq _heapq itertools math "
    "numbers operator _operator re reprlib string struct _struct textwrap types typing _typing "
    "typing_extensions warnings _warnings".split()
)
# The parts of Ferrocute that trace. The others ask a GPU or a framework, and count as a program's.
_NATIVE_TRACER = {f"ferrocute._core._{name}" for name in "arch cute math nvgpu pipeline".split()}
_PURE_CORE = set(
    "from_dlpack make_fake_compact_tensor make_fake_tensor make_ptr picture located".split()
)
_RUNNING_PARTS = tuple(
    _PACKAGE + name
    for name in ("autotune", "cuda.py", "jax", "testing", "torch", "utils/hardware_info.py")
)
_PURE_BUILTINS = set(
    "__build_class__ abs aiter all anext any ascii bin callable chr delattr dir divmod format "
    "getattr hasattr hash hex isinstance issubclass iter len locals max min next oct ord pow print "
    "repr round setattr sorted sum vars".split()
)
_PURE_NUMPY = set(
    "arange array asanyarray asarray ascontiguousarray dtype eye finfo frombuffer fromiter full "
    "identity iinfo indices isscalar ndarray ndindex ones zeros".split()
)
# A function of the standard library with one of these names can read a program's globals.
_EVALUATING = {"_getframe", "eval", "exec", "modules"}


def _is_pure_file(path: Any) -> bool:
    if not isinstance(path, str):
        return False
    if path.startswith(_PACKAGE):
        return not path.startswith(_RUNNING_PARTS)
    if path.startswith("<frozen "):
        return path[len("<frozen ") : -1] in _PURE_MODULES
    if path.startswith(_STANDARD):
        relative = path.removeprefix(_STANDARD).removeprefix(f"lib-dynload{os.sep}")
        return relative.partition(os.sep)[0].partition(".")[0] in _PURE_MODULES
    return path == getattr(sys.modules.get("typing_extensions"), "__file__", None)


def has_module(module: Any) -> bool:
    """Whether a module is a library's."""
    members = _core.own_attributes(module) or {}
    name = members.get("__name__", "")
    if "__file__" in members:
        return _is_pure_file(members["__file__"])
    is_built_in = name in sys.builtin_module_names and name in _PURE_MODULES
    return (is_built_in or name in _NATIVE_TRACER) and sys.modules.get(name) is module


def has_function(function: types.FunctionType) -> bool:
    """Whether a Python function is a library's. It may still hold a program's objects."""
    path = function.__code__.co_filename
    if not _is_pure_file(path):
        return False
    return path.startswith(_PACKAGE) or _EVALUATING.isdisjoint(_names(function))


def is_standard_function(function: types.FunctionType) -> bool:
    """Whether a library's function is a public one of Python's own, such as `copy.deepcopy`."""
    is_member = function.__globals__.get(function.__name__) is function
    return is_member and not function.__code__.co_filename.startswith(_PACKAGE)


def has_builtin(function: types.BuiltinFunctionType) -> bool:
    """Whether a native function of a module is a library's."""
    module = function.__self__
    if module is builtins:
        return function.__name__ in _PURE_BUILTINS
    return function.__name__ in _PURE_CORE if module is _core else has_module(module)


def is_instruction(function: types.BuiltinFunctionType) -> bool:
    """Whether a native function is that of a row of the table of instructions."""
    return getattr(_core._arch._isa, function.__name__, None) is function


def is_native(cls: type) -> bool:
    """Whether a class has parts that are written in another language than Python."""
    is_heap, is_frozen = cls.__flags__ & 1 << 9, cls.__flags__ & 1 << 8
    if not is_heap or is_frozen or type(vars(cls).get("__new__")) is types.BuiltinFunctionType:
        return True
    kinds = (types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType)
    return any(
        type(member) in kinds and member.__objclass__ is cls
        for name, member in vars(cls).items()
        if name not in ("__dict__", "__weakref__")
    )


def has_class(cls: type) -> bool:
    """Whether a class is a library's."""
    home = cls.__module__
    if type(home) is not str:
        return False
    if is_native(cls):
        if home.partition(".")[0] == "ferrocute":
            return cls is not _core.simulate and cls is not _core.memory_report
        return home.partition(".")[0] in _PURE_MODULES or home == "cuda.bindings.driver"
    module = sys.modules.get(home)
    if module is None or not has_module(module):
        return False
    return any(member is cls for member in list(vars(module).values()))


def is_pure_array_code(value: Any) -> bool:
    """Whether a value is a function or a class of NumPy that only computes."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return False
    cls, members = type(value), vars(numpy)
    if cls is type and issubclass(value, (numpy.number, numpy.bool_)):
        return is_native(value)
    if cls is numpy.ufunc or cls is type(numpy.sum) and cls is not types.FunctionType:
        return members.get(value.__name__) is value
    return any(members.get(name) is value for name in _PURE_NUMPY)


def is_array_constant(value: Any) -> bool:
    """Whether a value is a number, a dtype, a device or a shape of NumPy or PyTorch."""
    numpy, torch, cls = sys.modules.get("numpy"), sys.modules.get("torch"), type(value)
    if numpy and issubclass(cls, (numpy.number, numpy.bool_)):
        return is_native(cls)
    if numpy and issubclass(cls, numpy.dtype):
        return value.names is None and value.metadata is None and value.subdtype is None
    names = ("dtype", "device", "Size")
    return torch is not None and any(
        kind is cls or kind is value for kind in map(vars(torch).get, names)
    )


def names_read_by(part: Any) -> frozenset[str]:
    """The attributes that a function or a class of Ferrocute may read of a program's objects."""
    if isinstance(part, type):
        is_ours = part.__module__.partition(".")[0] == "ferrocute"
    else:
        is_ours = part.__code__.co_filename.startswith(_PACKAGE)
    return _names(part) if is_ours else frozenset()


@functools.lru_cache(maxsize=1024)
def _names(part: Any) -> frozenset[str]:
    """The attributes and globals that a function or a class reads, with the functions of its
    module that it calls."""
    names, done = set[str](), set[types.FunctionType]()
    pending: list[Any] = [*vars(part).values()] if isinstance(part, type) else [part]
    while pending:
        function = pending.pop()
        if type(function) is property:
            function = function.fget
        if type(function) in (classmethod, staticmethod):
            function = function.__func__
        if type(function) is types.FunctionType and function not in done:
            done.add(function)
            reads = bytecode.scan(function.__code__)
            names.update(reads.names, (path[0] for path in reads.paths))
            helpers = (function.__globals__.get(path[0]) for path in reads.paths)
            pending += [
                it
                for it in helpers
                if type(it) is types.FunctionType and it.__globals__ is function.__globals__
            ]
    return frozenset(names)
