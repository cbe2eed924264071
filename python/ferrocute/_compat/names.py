"""What a module answers for a name that it does not define."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from ferrocute._compat import foreign
from ferrocute._compat.modules import IMPORT_ONLY_NAMES, PACKAGE, PACKAGES, public_name
from ferrocute._core import UnsupportedError, located

# Importing one of these imports a framework, which asking for an attribute must not do.
_FRAMEWORKS = (f"{PACKAGE}.jax", f"{PACKAGE}.torch")


class MissingName(UnsupportedError, AttributeError):
    """A module has no such name."""


class _ImportOnly(type):
    """A name that a program can import, annotate with and derive from, but cannot use."""

    def _refusal(cls) -> str:
        name = [base for base in cls.__mro__ if isinstance(base, _ImportOnly)][-1].__qualname__
        return located(f"`{name}` is not supported")

    def __getattr__(cls, name: str) -> Any:
        raise MissingName(f"{cls._refusal()}, and has no `{name}`")

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(cls._refusal())

    __bool__ = __index__ = __iter__ = __call__


class _Declaration(_ImportOnly):
    """A name that modules call as they are imported. What the call gives cannot be used."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        kind = _ImportOnly if _is_decoration(args, kwargs) else _Decorator
        return kind(cls.__name__, (), {"__qualname__": cls.__qualname__})


class _Decorator(_ImportOnly):
    """What a declaration with options gives. It can still decorate a function."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if not _is_decoration(args, kwargs):
            raise UnsupportedError(cls._refusal())
        return _stand_in(cls.__qualname__)


def _is_decoration(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return len(args) == 1 and not kwargs and callable(args[0])


def _stand_in(name: str, members: str = "") -> type:
    kind, name = (_Declaration if name.endswith("()") else _ImportOnly), name.removesuffix("()")
    parts = (_stand_in(f"{name}.{it}") for it in members.split("/") if it)
    namespace = {"__qualname__": name, **{it.__name__: it for it in parts}}
    return kind(name.rpartition(".")[2], (), namespace)


@cache
def _import_only(module: str) -> dict[str, type]:
    entries = (entry.partition(".") for entry in IMPORT_ONLY_NAMES.get(module, "").split())
    stand_ins = (_stand_in(f"{public_name(module)}.{name}", rest) for name, _, rest in entries)
    return {it.__name__: it for it in stand_ins}


def _is_module(name: str) -> bool:
    if name in sys.modules:
        return True
    try:
        return name not in _FRAMEWORKS and importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def _refusal(module: str, name: str) -> MissingName:
    what = f"`{public_name(module)}.{name}`"
    if "._mlir" in what:
        return mlir_refusal(what)
    return MissingName(f"{what} does not exist, or Ferrocute does not support it")


def _retired(module: str, name: str) -> Any:
    """What a name of an older release means now."""
    from ferrocute._compat import retired

    old = f"{module}.{name}".removeprefix(f"{PACKAGE}.")
    if successor := retired.RENAMED.get(old):
        return attrgetter(successor)(sys.modules[PACKAGE])
    if other := retired.INHERITED.get(module.removeprefix(f"{PACKAGE}.")):
        if name in (members := vars(importlib.import_module(f"{PACKAGE}.{other}"))):
            return members[name]
    if successor := retired.REPLACED.get(old):
        raise MissingName(f"CuTe DSL has removed `{old}`; use {successor}")
    raise _refusal(module, name)


def mlir_refusal(what: str) -> MissingName:
    """The error that names something of MLIR's, at the user's line."""
    message = f"{what} is not supported: Ferrocute has no MLIR; use `cute.arch` or inline PTX"
    return MissingName(located(message))


def refuse_others(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module: it gives submodules, import-only and retired names."""

    def __getattr__(name: str) -> Any:
        if name == "__path__" and (module in PACKAGES or foreign.name_of(module)):
            return []
        if not name.startswith("__") and name.isidentifier():
            if name in _import_only(module):
                return _import_only(module)[name]
            if _is_module(f"{module}.{name}"):
                return importlib.import_module(f"{module}.{name}")
            if other := foreign.name_of(f"{module}.{name}"):
                return importlib.import_module(other)
            return _retired(module, name)
        raise _refusal(module, name)

    return __getattr__
