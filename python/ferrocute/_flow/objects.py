"""What the engine asks about Python's objects. The answers come from how an object is laid out and
where its code is stored, never from a name that a program can choose."""

from __future__ import annotations

import _thread
import abc
import collections
import contextvars
import enum
import functools
import gc
import io
import os
import sys
import types
import weakref
from typing import Any

from ferrocute import _core
from ferrocute._flow.markers import Undefined

_WORD = tuple.__itemsize__
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(collections.__path__[0]) + os.sep

# Whose code a module holds. The engine's `Owner` has the same numbers.
_PROGRAM, _LIBRARY, _RUNTIME = range(3)

# The interpreter's own bookkeeping, which no program computes with.
_BOOKKEEPING = (
    types.FrameType,
    types.TracebackType,
    type(vars(abc.ABC)["_abc_impl"]),
    _thread.LockType,
    type(_thread.RLock()),
    Undefined,
)
_CACHE: Any = type(functools.cache(int))
_CONTENTS: list[tuple[Any, str]] = [
    (tuple, "tuple"),
    (list, "list"),
    (collections.deque, "deque"),
    (collections.OrderedDict, "ordered dict"),
    (dict, "dict"),
    (set, "set"),
    (types.CellType, "cell"),
    (types.FunctionType, "function"),
    (type, "class"),
    (types.ModuleType, "module"),
    ((int, float, complex, str, bytes, range, types.CodeType), "constant"),
    ((weakref.ref, _CACHE), "indirect"),
    ((contextvars.ContextVar, memoryview), "native"),
]


def _slots(cls: type) -> list[str]:
    """The names in `__slots__` of a class and its bases, as they are mangled."""
    members = [vars(base).items() for base in cls.__mro__ if "__slots__" in vars(base)]
    return [name for it in members for name, x in it if type(x) is types.MemberDescriptorType]


def _has_fields(cls: type) -> bool:
    """Whether instances have room for more than attributes and weak references."""
    words = len(_slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return cls.__basicsize__ > object.__basicsize__ + words * _WORD


def _is_output(cls: type) -> bool:
    """Whether instances are logs, which are written while tracing as `print` is."""
    logging = sys.modules.get("logging")
    return logging is not None and issubclass(cls, logging.Filterer)


def _content(cls: type) -> str:
    """What instances hold besides attributes, as the engine's `Content` names it."""
    for bases, content in _CONTENTS:
        if issubclass(cls, bases):
            return content
    if not _has_fields(cls):
        return "constant" if issubclass(cls, enum.Enum) else "nothing"
    base = next(it for it in reversed(cls.__mro__) if _has_fields(it))
    if base.__module__.partition(".")[0] == "ferrocute":
        return "constant"
    # What hashes by value never changes, and functions and descriptors keep only caches.
    hashes_by_value = base.__hash__ is not None and base.__eq__ is not object.__eq__
    is_code = any("__call__" in vars(it) or "__get__" in vars(it) for it in base.__mro__)
    return "link" if hashes_by_value or is_code else "native"


def classify(cls: type) -> tuple[str, list[str], bool, bool]:
    """The content of a class's instances, their slots, whether they have a dictionary of
    attributes, and whether they are members of an enumeration."""
    if issubclass(cls, _BOOKKEEPING) or _is_output(cls):
        return "constant", [], False, False
    content = _content(cls)
    if content in ("class", "module"):
        return content, [], False, False
    slots = ["__defaults__", "__kwdefaults__"] if content == "function" else _slots(cls)
    return content, slots, cls.__dictoffset__ != 0, issubclass(cls, enum.Enum)


def _is_ours(value: Any) -> bool:
    """Whether a value shows that the module which holds it is written for this package."""
    if type(value) is types.ModuleType:
        return str(vars(value).get("__file__")).startswith(_PACKAGE)
    return issubclass(type(value), _core.Dispatcher) or (
        issubclass(type(value), type) and issubclass(value, _core.NumericBase)
    )


def _is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


def is_standard(path: str) -> bool:
    """Whether a source file is part of Python's standard library."""
    return path.startswith((_STANDARD, "<frozen ")) and not _is_installed(path)


def owner_of_namespace(namespace: dict[str, Any]) -> int:
    """Whose the variables of a module are."""
    path = namespace.get("__file__")
    if not isinstance(path, str):
        is_imported = namespace.get("__spec__") is not None
        return _RUNTIME if is_imported and "__builtins__" not in namespace else _PROGRAM
    if path.startswith(_PACKAGE):
        return _RUNTIME
    if _is_installed(path):
        return _PROGRAM if any(map(_is_ours, list(namespace.values()))) else _LIBRARY
    return _RUNTIME if is_standard(path) else _PROGRAM


def owner_of_class(cls: type) -> int:
    """Whose a class is. Its `__module__` is believed only if that module has the class."""
    if not cls.__flags__ & _HEAP_TYPE or cls.__flags__ & _IMMUTABLE_TYPE:
        return _RUNTIME
    module = sys.modules.get(str(vars(cls).get("__module__")))
    namespace = getattr(module, "__dict__", {})
    is_there = namespace.get(cls.__qualname__.partition(".")[0])
    if is_there is not cls and getattr(is_there, cls.__name__, None) is not cls:
        return _PROGRAM
    return owner_of_namespace(namespace)


def _referents(it: Any) -> list[Any]:
    """What an object holds, besides its class and its dictionary of attributes."""
    attributes = getattr(it, "__dict__", None) if type(it).__dictoffset__ else None
    return [x for x in gc.get_referents(it) if x is not attributes and x is not type(it)]


def targets(it: Any) -> list[Any]:
    """What can be got from a weak reference, or from a function with a cache. The cache itself is
    no state: it only saves work."""
    if isinstance(it, weakref.ref):
        return [weakref.ref.__call__(it)]
    held = _referents(it)
    if it.cache_info().maxsize is None:
        return [x for each in held if type(each) is dict for x in each.values()]
    return [x for x in held if type(x) is not dict or not _is_cache_table(x)]


def _is_cache_table(table: dict[Any, Any]) -> bool:
    """Whether a dictionary is the one in which `lru_cache` keeps the links of its list."""
    return type(next(iter(table.values()), None)).__name__ in ("_lru_list_elem", "NoneType")


def snapshot(it: Any) -> tuple[int, list[Any]]:
    """For an object of a native class: a hash of its memory, and the objects that it holds."""
    cls = type(it)
    if cls is contextvars.ContextVar:
        return 0, [it.get(it)]
    if cls is types.GeneratorType:
        frame = it.gi_frame
        return (0, []) if frame is None or it.gi_running else (frame.f_lasti, _referents(it))
    if issubclass(cls, io.IOBase) and not issubclass(cls, (io.StringIO, io.BytesIO)):
        return _position(it), []
    if issubclass(cls, _thread._local) or cls in weakref.ProxyTypes:
        return 0, [getattr(it, "__dict__", None)]
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and issubclass(cls, numpy.ndarray):
        held = list(it.flat) if it.dtype == object else []
        return hash((it.shape, numpy.ndarray.tobytes(it))), held
    if torch and issubclass(cls, torch.Tensor):
        return _hash_tensor(torch, it), []
    try:
        return hash(bytes(memoryview(it))), []
    except (TypeError, ValueError, BufferError):
        return hash((_fields(it), _outer_state(it))), _referents(it)


def _position(file: Any) -> int:
    """How far a file has been read. Writing is output, as `print` is."""
    try:
        return 0 if file.writable() else file.tell()
    except (OSError, ValueError):
        return 0


def _hash_tensor(torch: Any, tensor: Any) -> int:
    """PyTorch counts the changes to a tensor, except for those through `data` or NumPy."""
    import ctypes

    with torch._C.DisableTorchFunction():
        version = 0 if tensor.is_inference() else tensor._version
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if not (is_plain and tensor.is_cpu and tensor.layout == torch.strided):
            return int(version)
        storage = tensor.untyped_storage()
        return hash((version, ctypes.string_at(storage.data_ptr(), storage.nbytes())))


def _fields(it: Any) -> bytes:
    """The C struct of an object, without its header, its attributes and its weak references."""
    import ctypes

    cls = type(it)
    memory = bytearray(ctypes.string_at(id(it), cls.__basicsize__))
    for offset in (cls.__dictoffset__, cls.__weakrefoffset__):
        if offset > 0:
            memory[offset : offset + _WORD] = bytes(_WORD)
    return bytes(memory[object.__basicsize__ :])


def _outer_state(it: Any) -> Any:
    """What a random generator of PyTorch, a hash or a stream in memory keeps outside its struct."""
    torch = sys.modules.get("torch")
    if torch and isinstance(it, torch.Generator):
        return bytes(it.get_state().tolist())
    if isinstance(it, (io.StringIO, io.BytesIO)):
        return None if it.closed else it.getvalue()
    return it.digest() if getattr(type(it), "digest_size", None) and it.digest_size else None
