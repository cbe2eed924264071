"""Hashes of the objects of native classes, by which a change to one is seen."""

from __future__ import annotations

import _thread
import contextlib
import contextvars
import functools
import gc
import io
import sys
import types
import weakref
from typing import Any

from ferrocute import _core

WORD = tuple.__itemsize__
_HEADER = object.__basicsize__
_HEAP_OR_GC = 1 << 9 | 1 << 14
# The classes whose instances are all in their structs, such as PyTorch's dtypes, with their reader.
_STRUCTS: dict[type, Any] = {}


def referents(it: Any) -> list[Any]:
    """What an object holds, besides its class and its dictionary of attributes."""
    # Python makes that dictionary when it is first asked for, even if there is no `__dict__`.
    attributes = _core.own_attributes(it) if type(it).__dictoffset__ else None
    return [x for x in gc.get_referents(it) if x is not attributes and x is not type(it)]


@functools.cache
def _table_position() -> int:
    """Where a bounded `lru_cache` has its own table among its referents, counted from their end."""
    held = referents(functools.lru_cache(1)(int))
    return next(index for index, it in enumerate(held) if type(it) is dict and not it) - len(held)


def cache_contents(function: Any) -> list[Any]:
    """What an `lru_cache` holds. The table of a bounded one repeats its keys, and is left out."""
    held = referents(function)
    if function.cache_info().maxsize is not None:
        del held[_table_position()]
    return held


def snapshot(it: Any) -> tuple[int, list[Any]]:
    """For an object of a native class: a hash of its memory, and the objects that it holds."""
    cls = type(it)
    if cls in _STRUCTS:
        return hash(_STRUCTS[cls](id(it) + _HEADER, cls.__basicsize__ - _HEADER)), []
    if cls is contextvars.ContextVar:
        return 0, [it.get(it)]
    if cls is types.GeneratorType:
        frame = it.gi_frame
        return (0, []) if frame is None or it.gi_running else (frame.f_lasti, referents(it))
    if issubclass(cls, _thread._local):
        return 0, [getattr(it, "__dict__", None)]
    if cls in weakref.ProxyTypes:
        return 0, _target(it)
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and issubclass(cls, (numpy.ndarray, numpy.void, numpy.flatiter)):
        return _snapshot_of_array(numpy, it)
    if torch and issubclass(cls, torch.Tensor):
        return _hash_tensor(torch, it), []
    if issubclass(cls, (io.StringIO, io.BytesIO)) and it is not sys.stdout and it is not sys.stderr:
        return hash(None if it.closed else (it.getvalue(), it.tell())), []
    if issubclass(cls, io.IOBase):
        return _position(it), []
    try:
        content = bytes(memoryview(it))
    except (TypeError, ValueError, BufferError):
        content = _outer_state(it)
        has_links = cls.__flags__ & _HEAP_OR_GC or cls.__dictoffset__ or cls.__weakrefoffset__
        if content is None and not has_links and not hasattr(cls, "__len__"):
            import ctypes

            _STRUCTS[cls] = ctypes.string_at
            return snapshot(it)
    return hash((_fields(it), content)), [] if cls is memoryview else referents(it)


def _target(proxy: Any) -> list[Any]:
    """The object behind a weak proxy, unless it is gone."""
    with contextlib.suppress(ReferenceError, AttributeError):
        return [proxy.__sizeof__.__self__]
    return []


def _snapshot_of_array(numpy: Any, it: Any) -> tuple[int, list[Any]]:
    """For an array of NumPy, a record in one or an iterator over one. A view leads to its base."""
    held = [it.base]
    if type(it) is numpy.flatiter:
        return int(it.index), held
    array = numpy.asarray(it)
    if array.dtype.hasobject:
        names = array.dtype.names
        for part in [array[name] for name in names] if names else [array]:
            held += part.flat if part.dtype == object else []
    form = array.shape, array.strides, array.dtype.str, array.flags.writeable
    return hash((form, array.tobytes())), held


def _position(file: Any) -> int:
    """The position in a file that can be read. Any other is output, as `print` is."""
    try:
        if file is sys.stdout or file is sys.stderr or not (file.readable() and file.seekable()):
            return 0
        return hash(file.tell())
    except (OSError, ValueError):
        # A text file does not tell its position while it is iterated over.
        return hash(_fields(file))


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
            memory[offset : offset + WORD] = bytes(WORD)
    return bytes(memory[_HEADER:])


def _outer_state(it: Any) -> Any:
    """What a random generator of PyTorch or a hash keeps outside its struct."""
    torch = sys.modules.get("torch")
    if torch and isinstance(it, torch.Generator):
        return bytes(it.get_state().tolist())
    return it.digest() if getattr(type(it), "digest_size", None) and it.digest_size else None
