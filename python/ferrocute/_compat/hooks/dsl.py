"""`BaseDSL`, the object that programs ask for the target."""

from __future__ import annotations

import os
import warnings
from typing import Any

from ferrocute._compat.hooks.sealed import Sealed
from ferrocute._compat.versions import Arch
from ferrocute._core import _arch


class _Environment:
    """The settings that come from environment variables. No others can be set."""

    __slots__ = ()

    @property
    def arch(self) -> str:
        """The target, such as `sm_90a`. Setting it sets `CUTE_DSL_ARCH`."""
        return _arch._target()

    @arch.setter
    def arch(self, name: str) -> None:
        os.environ["CUTE_DSL_ARCH"] = name


class BaseDSL(metaclass=Sealed):
    """What programs ask for the target."""

    __slots__ = ()
    _HOOKS = ("print_warning",)

    envar = _Environment()

    @classmethod
    def _get_dsl(cls) -> BaseDSL:
        return cls()

    def get_arch_enum(self) -> Any:
        """The target of the function that is being compiled, or else the default one."""
        return Arch[_arch._target()]

    def print_warning(self, message: str) -> None:
        """Warns at the caller's line."""
        warnings.warn(message, stacklevel=2)

    print_warning_once = print_warning
