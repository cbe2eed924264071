"""The import hook: it answers the aliases of Ferrocute's modules, and `cutlass` once enabled."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ferrocute import _core
from ferrocute._compat import foreign
from ferrocute._compat.modules import (
    CUTLASS,
    DISTRIBUTION,
    IMPORT_ONLY_NAMES,
    PACKAGE,
    PACKAGES,
    resolve,
)
from ferrocute._compat.names import refuse_others


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


class _AliasLoader:
    """Loads another name of a module as that very module."""

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a blank module, since the import system would rename the real one."""

    def exec_module(self, blank: ModuleType) -> None:
        real = resolve(blank.__name__)
        importlib.import_module(real)
        # Importing a submodule binds it in its parent. Those that are loaded get their aliases
        # now, so that this never replaces a function or class that has a submodule's name.
        for name, module in list(sys.modules.items()):
            if _is_within(name, real):
                sys.modules[blank.__name__ + name.removeprefix(real)] = module


class _TableLoader:
    """Loads a module that is no file, and holds only what the tables list."""

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a blank module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = refuse_others(module.__name__)


def _spec(name: str, loader: Any, origin: str | None, folders: list[str] | None) -> ModuleSpec:
    spec = ModuleSpec(name, loader, origin=origin)
    spec.submodule_search_locations = folders
    return spec


def _alias_spec(name: str) -> ModuleSpec | None:
    real = importlib.util.find_spec(resolve(name))
    return real and _spec(name, _AliasLoader(), real.origin, real.submodule_search_locations)


class _Finder:
    """Finds `ferrocute.X` in the tables, and `cutlass.X` wherever `ferrocute.X` is found."""

    answers_cutlass = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if _is_within(name, PACKAGE):
            if resolve(name) != name:
                return _alias_spec(name)
            if name in PACKAGES or name in IMPORT_ONLY_NAMES:
                return PathFinder.find_spec(name, path) or _spec(name, _TableLoader(), None, [])
        elif _is_within(name, CUTLASS) and self.answers_cutlass:
            parent = sys.modules.get(name.rpartition(".")[0])
            if parent is None or _is_within(parent.__name__, PACKAGE):
                return _alias_spec(name) or foreign.find_spec(name)
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Answers a program that asks `importlib.metadata` about CuTe DSL.

        The record of its files names our build, since libraries key their disk caches by it.
        """
        name = getattr(context, "name", None) or DISTRIBUTION
        if not self.answers_cutlass or name.lower().replace("_", "-") != DISTRIBUTION:
            return []
        from importlib.metadata import Distribution
        from pathlib import Path

        from ferrocute._compat.versions import DSL_VERSION

        class Followed(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Name: {DISTRIBUTION}\nVersion: {DSL_VERSION}\n"
                record = f"{os.path.basename(_core.__file__)},build={_core.BUILD},\n"
                return {"METADATA": fields, "RECORD": record}.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(_core.__file__).parent / path

        return [Followed()]


FINDER = _Finder()


def install() -> None:
    """Puts the hook ahead of the others."""
    sys.meta_path[:] = [FINDER, *(it for it in sys.meta_path if it is not FINDER)]


class _Version(str):
    """The release of CuTe DSL that Ferrocute follows. In an f-string, it names our build too.

    Libraries compare the version, and format it into the keys of their disk caches. Those must not
    give one compiler the objects of another.
    """

    def __format__(self, options: str) -> str:
        return format(f"{self!s}+ferrocute.{_core.BUILD.replace('+', '.')}", options)


def answer_cutlass() -> None:
    """Makes `cutlass` and its submodules mean Ferrocute's in this process."""
    from ferrocute._compat.versions import DSL_VERSION

    vars(sys.modules[PACKAGE])["__version__"] = _Version(DSL_VERSION)
    FINDER.answers_cutlass = True
    install()
