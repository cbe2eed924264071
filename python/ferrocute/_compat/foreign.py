"""The modules that other packages install into the `cutlass` namespace."""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder

from ferrocute._compat.modules import CUTLASS, DISTRIBUTION, PACKAGE


@cache
def _files_of_cute_dsl(entry: str) -> set[str]:
    """The paths of the files that NVIDIA's distributions have installed.

    The records are read once for each `entry` of `sys.path` that has a `cutlass` folder.
    """
    from importlib import metadata

    return {
        os.path.realpath(str(file.locate()))
        for distribution in metadata.distributions()
        if (distribution.metadata["Name"] or "").replace("_", "-").startswith(DISTRIBUTION)
        for file in distribution.files or ()
    }


def find_spec(name: str) -> ModuleSpec | None:
    """Finds a module that another package has put into a `cutlass` folder.

    A folder with an `__init__.py` is CuTe DSL's own, and is passed over unless the records of
    NVIDIA's distributions tell the other package's files from theirs.
    """
    for entry in sys.path:
        folder = os.path.join(entry, CUTLASS)
        spec = PathFinder.find_spec(name, [os.path.join(folder, *name.split(".")[1:-1])])
        if spec is None:
            continue
        marker = os.path.realpath(os.path.join(folder, "__init__.py"))
        if not os.path.exists(marker):
            return spec
        if spec.origin and marker in (files := _files_of_cute_dsl(entry)):
            if os.path.realpath(spec.origin) not in files:
                return spec
    return None


def name_of(module: str) -> str | None:
    """The name of another package's module that stands where this one of Ferrocute would."""
    name = CUTLASS + module.removeprefix(PACKAGE)
    is_enabled = sys.modules.get(CUTLASS) is sys.modules[PACKAGE]
    return name if is_enabled and find_spec(name) else None
