"""Lists all that a trace can read, as guards that the native side checks at each call.

The walk starts at the function and the call's constants, before the trace. It follows closure
cells, defaults, the globals that code loads, the items of containers, and those attributes of
instances, classes and modules that some reached code can name. It knows a closed set of native
classes. Any other, such as a clock, a file or a tensor, means that the function is traced at every
call.
"""

from __future__ import annotations

import abc
import builtins
import contextlib
import enum
import functools
import gc
import operator
import re
import sys
import types
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.util import resolve_name
from typing import Any

from ferrocute import _core, _flow
from ferrocute._flow.snapshots import cache_contents
from ferrocute._jit import bytecode, hints, library

_MAX_ITEMS = 1 << 20
_MAX_ARRAY_BYTES = 65536
_MISSING = object()
_Source = _core.GuardSource

# These give an attribute whose name is computed, or all of them.
_REFLECTIVE = (getattr, hasattr, dir, locals, vars, operator.attrgetter, operator.methodcaller)
_REFLECTIVE_NAMES = set(
    "__dict__ __dir__ __getattribute__ __getstate__ __match_args__ __reduce__ __reduce_ex__".split()
)
# These lead from any object to the state of the whole interpreter.
_UNBOUNDED_NAMES = set(
    "__builtins__ __globals__ __subclasses__ ag_frame cr_frame gi_frame tb_frame".split()
)
# The attributes that the native functions on layouts and tensors take of any object.
_NATIVELY_READ = {"element_type", "shape", "size", "stride"}
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
# The methods that give an argument's values. They run before the trace.
_ARGUMENT_METHODS = {"__c_pointers__", "__dlpack__", "__dlpack_device__"}

_IMMUTABLE: set[type] = {bool, int, float, complex, str, bytes, range, object, re.Pattern}
_IMMUTABLE |= {type(None), type(...), type(NotImplemented), types.CodeType}
_IMMUTABLE |= {type(vars(abc.ABC)["_abc_impl"]), type(functools._CacheInfo.hits)}
_DESCRIPTORS = {types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType}
_DESCRIPTORS |= {types.WrapperDescriptorType, types.ClassMethodDescriptorType}
_ABC_TOKEN = operator.methodcaller("get_cache_token")
_LRU_CACHE = type(functools.lru_cache(len))


def _referents(value: Any) -> tuple[Any, ...]:
    return tuple(gc.get_referents(value))


def _cached(function: Any) -> tuple[Any, ...]:
    """What an `lru_cache` wraps and holds."""
    return tuple(it for it in cache_contents(function) if it is not functools._CacheInfo)


def _items(base: Any) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(base.__iter__(value))


def _values(base: Any) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(base.values(value))


def _array_contents(array: Any) -> tuple[Any, ...]:
    plain = sys.modules["numpy"].asarray(array)
    return plain.dtype.str, plain.shape, plain.strides, plain.flags.num, plain.tobytes()


def _logger_state(logger: Any) -> tuple[Any, ...]:
    return logger.getEffectiveLevel(), logger.disabled, logger.manager.disable


# The whole state of each native class that guards can see into: attributes, and functions that
# give the rest whatever a subclass overrides.
_STATE: dict[Any, tuple[Any, ...]] = {
    object: (),
    typing.Generic: (),
    types.SimpleNamespace: (),
    **{it: (vars(it)["__getnewargs__"],) for it in (int, float, complex, str, bytes)},
    **{it: (_items(it),) for it in (tuple, list, set, frozenset)},
    **{it: (_items(it), _values(it)) for it in (dict, OrderedDict)},
    defaultdict: ("default_factory",),
    deque: (_items(deque), "maxlen"),
    types.MappingProxyType: (_referents,),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinFunctionType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    types.GenericAlias: (_referents,),
    types.UnionType: ("__args__",),
    typing.TypeVar: ("__bound__", "__constraints__"),
    functools.partial: ("func", "args", "keywords"),
    _LRU_CACHE: (_cached,),
}
# Each use of these makes a new one, so two that are alike stand for each other.
_VALUE_CLASSES = {tuple, slice, types.MethodType, types.BuiltinFunctionType}
_VALUE_CLASSES |= {types.MethodWrapperType, types.GenericAlias, types.UnionType}
# The code of these reads no attribute of an instance.
_EMPTY_BASES = (abc.ABC, typing.Generic, typing.Protocol)
# The methods of a logger that give nothing back, or only what `_logger_state` has.
_LOGGING = set(
    "critical debug error exception fatal getEffectiveLevel info isEnabledFor log warn "
    "warning".split()
)


class _Unguardable(Exception):
    """The trace can read something that no guard can."""


def snapshot(
    function: Any,
    roots: list[Any],
    held: list[int],
    reads_all: bool = False,
    only_names: bool = False,
) -> Snapshot | None:
    """The state that a trace of `function` can read, or None if that cannot be guarded.

    `roots` are the call's constants. Those at the indices `held` are instead run-time values that
    the others contain. With `reads_all`, every attribute of an instance counts as read. With
    `only_names` it passes over what cannot be guarded, and is of use only for `can_read`.
    """
    try:
        return (_NameSearch if only_names else Snapshot)(function, roots, held, reads_all)
    except Exception:
        # Besides our own limits, any object of the program may raise when it is looked at.
        return None


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _class_members(cls: type) -> dict[str, Any]:
    """A class's own dictionary, of which `vars` gives only a view."""
    (members,) = gc.get_referents(type.__dict__["__dict__"].__get__(cls))
    return members


@dataclass
class _Namespace:
    """The attributes of an instance, a class or a module, which are guarded as they are named."""

    # How the guards find the dictionary.
    source: _Source
    members: dict[Any, Any]
    # "instance", "class" or "module". Of a "library" object, only what the program names is read.
    kind: str
    # Whether the functions in it are known by identity. See `Snapshot.visit`.
    by_identity: bool
    owner: Any = None
    # Whether code that is not scanned may read any member.
    is_exposed: bool = False
    # The names that would hide an attribute of an instance's class.
    inherited: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)


class Snapshot:
    """The walk over what one trace can read, and the guards that it has built."""

    def __init__(self, function: Any, roots: list[Any], held: list[int], reads_all: bool) -> None:
        self.builder = _core.GuardBuilder()
        self.seen: dict[int, tuple[_Source, Any]] = {}
        self.entries: dict[tuple[int, str], bool] = {}
        self.codes: dict[types.CodeType, None] = {}
        self.namespaces: list[_Namespace] = []
        self.descriptors: list[tuple[_Source, Any, bool, set[str]]] = []
        self.item_count = 0
        # What the program's code names, and what the library's code that it calls does.
        self.names, self.library_names = set[str](), set(_NATIVELY_READ)
        # Whether the code can read any attribute of instances and classes, and also of modules.
        self.reads_all, self.is_reflective = reads_all, False
        self.has_handler = False
        # The classes that the code names, and whether it can also call that of any instance.
        self.callable, self.constructs = set[type](), False
        self.has_abstract_class = False
        self.held = {id(roots[at]): self.builder.root(at) for at in held}
        for at, root in enumerate(roots):
            if at not in held:
                self.visit(self.builder.root(at), root, False)
        self.visit_fixed(function)
        self.open_annotations(function)
        state = None
        while state != (state := self.progress()):
            self.follow_names()
        self.close()

    def progress(self) -> tuple[Any, ...]:
        counts = len(self.builder), len(self.names), len(self.library_names)
        return *counts, self.reads_all, self.is_reflective, self.constructs, len(self.callable)

    def can_read(self, name: str) -> bool:
        """Whether the trace can read an attribute of this name."""
        return self.reads_all or name in self.names or name in self.library_names

    def reads_global(self, name: str) -> bool:
        """Whether the trace can read a variable of this name of some module."""
        return any(own == name for _, own in self.entries)

    def guards(self, roots: list[Any]) -> _core.Guards:
        """The guards, once the trace has run. They leave out what it only counts or logs in."""
        self.builder.relax(roots, self.is_write_only)
        return self.builder.build()

    def is_write_only(self, name: str, value: Any) -> bool:
        """Whether a variable holds a built-in number or container that code only adds to."""
        if self.reads_all or "__self__" in self.names:
            return False
        is_named = name not in self.library_names and not _is_dunder(name)
        if not is_named or (forms := bytecode.updates(name, self.codes)) is None:
            return False
        if value is _MISSING or type(value) in (int, float) or not forms:
            return "append" not in forms
        if type(value) not in (list, set, deque, dict, defaultdict, Counter):
            return False
        items = value.values() if isinstance(value, dict) else value
        return "add_to_item" not in forms or all(type(it) in (int, float) for it in items)

    def is_immutable(self, value: Any) -> bool:
        """Whether nothing is behind a value. It notes the strings in one."""
        cls = type(value)
        self.item_count += 1
        if self.item_count > _MAX_ITEMS:
            raise OverflowError(f"guards look at no more than {_MAX_ITEMS} objects")
        if cls is tuple:
            return all(map(self.is_immutable, value))
        if cls is str:
            self.names.update(bytecode.names_in(value))
        elif cls in _DESCRIPTORS:
            is_method = cls not in (types.GetSetDescriptorType, types.MemberDescriptorType)
            self.names.update([value.__name__] * is_method)
            return not is_method or library.has_class(value.__objclass__)
        elif cls is types.BuiltinFunctionType and library.is_instruction(value):
            return True
        elif cls is types.BuiltinFunctionType and value.__self__ is None:
            raise _Unguardable
        elif cls is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
            self.is_reflective |= value in _REFLECTIVE
            if not library.has_builtin(value) and not library.is_pure_array_code(value):
                raise _Unguardable
        elif cls not in _IMMUTABLE:
            if issubclass(cls, _core.NumericBase):
                return library.has_class(cls)
            if cls is type and library.is_native(value) and library.has_class(value):
                self.is_reflective |= value in _REFLECTIVE
                self.constructs |= value is type
                return True
            is_plain = cls is _core.Layout and _core.native_content(value) is not None
            return is_plain or library.is_array_constant(value) or library.is_pure_array_code(value)
        return True

    def visit_fixed(self, value: Any) -> None:
        """Guards what is behind an object that is known by its identity."""
        if id(value) not in self.seen and not self.is_immutable(value):
            source = self.builder.fixed(value)
            self.seen[id(value)] = (source, value)
            self.open(source, value, True)

    def visit(self, source: _Source, value: Any, by_identity: bool, name: str = "") -> None:
        """Guards a value and all that is behind it. `name` is the variable that holds it.

        With `by_identity`, a function must stay the same object, as those that the traced one leads
        to do. One among the call's constants is compared by its code and its closure instead.
        """
        if name:
            source.set_variable(name, value)
        cls = type(value)
        earlier = None if cls in _VALUE_CLASSES else self.seen.get(id(value))
        is_function = cls is types.FunctionType or issubclass(cls, (_core.Dispatcher, _flow.Kernel))
        is_singleton = issubclass(cls, (type, types.ModuleType, enum.Enum))
        if value is _MISSING:
            source.expect_missing()
        elif id(value) in self.held:
            source.expect_alias(self.held.pop(id(value)))
        elif earlier and not earlier[0].is_fixed:
            source.expect_alias(earlier[0])
        elif earlier or is_singleton or is_function and by_identity:
            source.expect(value)
            self.visit_fixed(value)
            if issubclass(cls, type):
                self.callable.update(value.__mro__)
        elif self.is_immutable(value):
            source.expect(value)
        else:
            self.seen[id(value)] = (source, value)
            is_value = cls in _VALUE_CLASSES or _core.native_content(value) is not None
            source.expect_class(cls, is_distinct=not is_value)
            self.open(source, value, by_identity)

    def attribute(
        self, source: _Source, value: Any, name: str, by_identity: bool, variable: str = ""
    ) -> None:
        try:
            found = getattr(value, name)
        except (AttributeError, ValueError):
            found = _MISSING
        self.visit(source.attribute(name), found, by_identity, variable)

    def apply(
        self, source: _Source, function: Any, value: Any, by_identity: bool, name: str = ""
    ) -> None:
        try:
            found = function(value)
        except AttributeError:
            found = _MISSING
        self.visit(source.apply(function), found, by_identity, name)

    def entry(self, members: dict[str, Any], name: str, is_followed: bool = True) -> Any:
        """Guards an entry of a known dictionary, or only its identity, and gives its value."""
        value, key = members.get(name, _MISSING), (id(members), name)
        if key not in self.entries or is_followed and not self.entries[key]:
            self.entries[key] = is_followed
            source = self.builder.fixed(members).item(name)
            if is_followed or value is _MISSING:
                self.visit(source, value, True, name if is_followed else "")
            else:
                source.expect(value)
        return value

    def open(self, source: _Source, value: Any, by_identity: bool) -> None:
        """Guards what is behind the value that a check finds."""
        cls = type(value)
        if cls is types.FunctionType:
            self.open_function(source, value, by_identity)
        elif issubclass(cls, type):
            self.open_class(value)
        elif issubclass(cls, types.ModuleType):
            self.visit_fixed(cls)
            self.open_known(vars(value), "library" if library.has_module(value) else "module")
            # What these two import lazily becomes a new key, which is noticed.
            if all(value is not sys.modules.get(name) for name in ("numpy", "torch")):
                self.entry(vars(value), "__getattr__")
        elif cls is tuple:
            for position, item in enumerate(value):
                self.visit(source.item(position), item, by_identity)
            source.expect_length(len(value))
        elif issubclass(cls, (_core.Dispatcher, _flow.Kernel)):
            self.open_attributes(source, value, by_identity, ("__wrapped__", "_prefix"))
            self.open_annotations(value.__wrapped__)
        elif cls is functools.cached_property:
            for name in ("func", "attrname"):
                self.attribute(source, value, name, by_identity)
        elif _is_native_stream(cls):
            self.apply(source, _core.stream_handle, value, by_identity)
        else:
            self.open_instance(source, value, by_identity)

    def open_known(self, members: dict[str, Any], kind: str, owner: Any = None) -> _Namespace:
        """Guards a known dictionary against new keys, and its members as they are named."""
        source = self.builder.fixed(members)
        source.expect_no_new_key(members)
        self.namespaces.append(_Namespace(source, members, kind, True, owner))
        return self.namespaces[-1]

    def open_attributes(
        self, source: _Source, function: Any, by_identity: bool, read: Iterable[str]
    ) -> None:
        """Guards the attributes of a function, a kernel or a `cute.jit` function."""
        members = vars(function)
        if source.is_fixed:
            source.attributes().expect(members)
            namespace = self.open_known(members, "instance")
        else:
            namespace = _Namespace(source.attributes(), members, "instance", by_identity)
            self.namespaces.append(namespace)
        namespace.owner = function
        for name in read:
            if name in members:
                self.member(namespace, name)

    def open_function(self, source: _Source, function: Any, by_identity: bool) -> None:
        code, is_library = function.__code__, library.has_function(function)
        if is_library and by_identity:
            self.open_known(vars(function), "library")
        else:
            source.attribute("__code__").expect(code)
            self.open_attributes(source, function, by_identity, ())
        if not by_identity:
            source.attribute("__globals__").expect(function.__globals__)
            cells = source.attribute("__closure__")
        for position, name in enumerate(code.co_freevars):
            cell = function.__closure__[position]
            own = self.builder.fixed(cell) if by_identity else cells.item(position)
            if name != "__class__":
                self.attribute(own, cell, "cell_contents", by_identity, "" if is_library else name)
            elif cell != types.CellType():
                own.attribute("cell_contents").expect(cell.cell_contents)
                self.visit_fixed(cell.cell_contents)
        if is_library:
            self.library_names |= library.names_read_by(function)
            self.reads_all |= library.is_standard_function(function)
            return
        defaults = {it for it in ("__defaults__", "__kwdefaults__") if getattr(function, it)}
        for name in sorted(defaults):
            self.attribute(source, function, name, by_identity)
        others = {"__annotations__", "__closure__", "__defaults__", "__doc__", "__kwdefaults__"}
        others |= {"__module__", "__name__", "__qualname__"}
        self.descriptors.append((source, function, by_identity, others - defaults))
        self.open_code(code, function.__globals__, function.__builtins__)

    def open_code(self, code: types.CodeType, scope: dict[str, Any], built_in: Any) -> None:
        self.codes[code] = None
        reads = bytecode.scan(code)
        self.names |= reads.names
        self.has_handler |= reads.has_handler
        for path in reads.paths:
            self.follow_path(path, scope, built_in, True)
        for name in reads.imports:
            try:
                absolute = resolve_name(name, self.entry(scope, "__package__"))
            except (ImportError, AttributeError):
                raise _Unguardable from None
            for module in (absolute, absolute.partition(".")[0]):
                if self.entry(sys.modules, module) is _MISSING:
                    raise _Unguardable

    def follow_path(
        self, path: tuple[str, ...], scope: dict[str, Any], built_in: Any, is_used: bool
    ) -> None:
        """Guards `a.b.c`. Of a module on the way, the code gets nothing but the next attribute."""
        if path[0] not in scope:
            self.entry(scope, path[0], False)
            scope = built_in
        for name, following in zip(path, (*path[1:], None), strict=True):
            value = scope.get(name, _MISSING)
            is_module = type(value) is types.ModuleType
            if following is None or not is_module or hasattr(types.ModuleType, following):
                self.names.update(path[1:] if following else ())
                self.entry(scope, name, is_used or following is not None)
                return
            self.entry(scope, name, False)
            scope = vars(value)
            if following not in scope and library.has_module(value):
                # It may be a submodule, which is imported when it is first named.
                with contextlib.suppress(AttributeError, ImportError):
                    found = getattr(value, following)
                    if is_used and following not in scope:
                        self.visit_fixed(found)
            elif following not in scope and is_used:
                self.entry(scope, "__getattr__")

    def open_annotations(self, function: Any) -> None:
        """Guards the globals in annotations that are text, since each trace evaluates those."""
        while type(function) is types.FunctionType:
            for annotation in function.__annotations__.values():
                if type(annotation) is str and (code := _flow.annotation_code(annotation)):
                    for path in bytecode.scan(code).paths:
                        self.follow_path(path, function.__globals__, vars(builtins), False)
            function = vars(function).get("__wrapped__")

    def open_class(self, cls: Any) -> None:
        if library.has_class(cls):
            if not library.is_native(cls):
                self.library_names |= library.names_read_by(cls)
                self.open_known(_class_members(cls), "library")
        elif library.is_native(cls):
            raise _Unguardable
        else:
            members, source = _class_members(cls), self.builder.fixed(cls)
            namespace = self.open_known(members, "class", cls)
            namespace.is_exposed = _has_library_code(cls)
            namespace.source.expect_length(len(members))
            if cls.__bases__ != (object,):
                source.attribute("__bases__").expect(cls.__bases__)
            self.descriptors.append((source, cls, True, {"__name__", "__qualname__"}))
            self.constructs |= any(type(member) is classmethod for member in members.values())
        self.has_abstract_class |= issubclass(type(cls), abc.ABCMeta)
        for base in (*cls.__bases__, type(cls)):
            if base is not type:
                self.visit_fixed(base)

    def open_instance(self, source: _Source, value: Any, by_identity: bool) -> None:
        cls, logging, numpy = type(value), sys.modules.get("logging"), sys.modules.get("numpy")
        own, is_exposed = _core.own_attributes(value), _has_library_code(cls)
        bases = [base for base in cls.__mro__ if library.is_native(base)]
        if logging and cls in (logging.Logger, logging.RootLogger):
            self.apply(source, _logger_state, value, by_identity)
            methods = {name for base in cls.__mro__[:-1] for name in vars(base)} - _LOGGING
            self.descriptors.append((source, value, by_identity, methods - {"__init__"}))
            self.namespaces.append(
                _Namespace(source.attributes(), own, "instance", by_identity, value)
            )
            return
        if numpy and numpy.ndarray in bases:
            if value.nbytes > _MAX_ARRAY_BYTES or value.dtype.kind not in "biufcSU":
                raise _Unguardable
            self.apply(source, _array_contents, value, by_identity)
            self.descriptors.append((source, value, by_identity, {"base", "ctypes", "data"}))
            bases.remove(numpy.ndarray)
        elif issubclass(cls, _core.NumericBase):
            source.expect(value)
            bases = []
        elif _core.native_content(value) is not None:
            self.apply(source, _core.native_content, value, by_identity)
            bases, is_exposed = [], True
        for base in bases:
            if base not in _STATE and base not in (_core.Tensor, _core.Pointer):
                raise _Unguardable
            for part in _STATE.get(base, ()):
                if isinstance(part, str):
                    self.attribute(source, value, part, by_identity)
                else:
                    self.apply(source, part, value, by_identity)
        self.visit_fixed(cls)
        inherited = set[str]()
        for base in cls.__mro__:
            if not library.is_native(base):
                inherited |= vars(base).keys()
                for name, member in vars(base).items():
                    if type(member) is types.MemberDescriptorType:
                        variable = "" if is_exposed else name
                        self.apply(source, member.__get__, value, by_identity, variable)
        self.has_handler |= "__getattr__" in inherited
        if own is not None and source.is_fixed:
            is_library = issubclass(cls, enum.Enum) and library.has_class(cls)
            self.open_known(own, "library" if is_library else "instance").is_exposed = is_exposed
        elif own is not None and cls not in _VALUE_CLASSES:
            namespace = _Namespace(source.attributes(), own, "instance", by_identity, value)
            namespace.is_exposed = is_exposed or types.SimpleNamespace in bases
            namespace.inherited = inherited
            self.namespaces.append(namespace)

    def member(self, namespace: _Namespace, name: str) -> None:
        namespace.done.add(name)
        if namespace.source.is_fixed and not namespace.is_exposed:
            self.entry(namespace.members, name)
        else:
            value = namespace.members.get(name, _MISSING)
            variable = "" if namespace.is_exposed else name
            self.visit(namespace.source.item(name), value, namespace.by_identity, variable)

    def is_read(self, namespace: _Namespace, name: str, value: Any) -> bool:
        """Whether the code that has been reached so far can read a member."""
        kind = namespace.kind
        if name in self.names or kind == "library":
            return name in self.names
        if kind == "module":
            return self.is_reflective and not _is_dunder(name)
        if kind == "class" and name in _CONSTRUCTORS:
            return self.reads_all or self.constructs or namespace.owner in self.callable
        if kind == "class" and _is_dunder(name):
            # Python calls special methods without naming them.
            is_method = callable(value) or hasattr(type(value), "__get__")
            return is_method and name not in _ARGUMENT_METHODS
        if _is_dunder(name):
            return namespace.is_exposed
        return namespace.is_exposed or self.can_read(name)

    def follow_names(self) -> None:
        """Guards the members that the code reached so far can name."""
        if not self.names.isdisjoint(_UNBOUNDED_NAMES):
            raise _Unguardable
        self.is_reflective |= not self.names.isdisjoint(_REFLECTIVE_NAMES)
        self.reads_all |= self.is_reflective
        self.constructs |= "__class__" in self.names
        for namespace in self.namespaces:
            for name, value in list(namespace.members.items()):
                if type(name) is str and name not in namespace.done:
                    if self.is_read(namespace, name, value):
                        self.member(namespace, name)
        for source, value, by_identity, names in self.descriptors:
            for name in sorted(names & self.names):
                names.remove(name)
                self.attribute(source, value, name, by_identity)

    def close(self) -> None:
        """Guards against what is not there yet, now that all names are known."""
        for namespace in self.namespaces:
            source, members = namespace.source, namespace.members
            if namespace.kind == "class":
                for name in [it for it in members if members[it] is None and it != "__doc__"]:
                    if _is_dunder(name):
                        self.entry(members, name, False)
            if namespace.kind != "instance" or source.is_fixed:
                continue
            if namespace.is_exposed or self.reads_all:
                source.apply(tuple).expect(tuple(members))
                continue
            named = (self.names | self.library_names) - members.keys()
            for name in sorted(named & namespace.inherited):
                if not _is_dunder(name):
                    self.member(namespace, name)
            if self.has_handler:
                source.expect_no_keys(frozenset(named - namespace.inherited))
        # The token changes whenever a class is registered with an abstract one.
        tests_classes = self.reads_global("isinstance") or self.reads_global("issubclass")
        if self.has_abstract_class and tests_classes:
            self.builder.fixed(abc).apply(_ABC_TOKEN).expect(abc.get_cache_token())


class _NameSearch(Snapshot):
    """A walk that finds the names in all Python code that can be reached."""

    def visit(self, *arguments: Any, **keywords: Any) -> None:
        with contextlib.suppress(_Unguardable):
            super().visit(*arguments, **keywords)


def _is_native_stream(cls: type) -> bool:
    return any(map(library.is_native, cls.__mro__[:-1])) and bool(hints.stream_reader(cls))


def _has_library_code(cls: type) -> bool:
    """Whether a class has methods that are not scanned, and so may read any attribute."""
    bases = (base for base in cls.__mro__ if base not in _EMPTY_BASES)
    return any(not library.is_native(base) and library.has_class(base) for base in bases)
