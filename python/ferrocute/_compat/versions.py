"""The architectures, and the versions that programs test."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

from ferrocute._compat.names import refuse_others
from ferrocute._core._arch import _architectures

__all__ = ["CUDA_VERSION", "DSL_VERSION", "Arch", "target_version"]


class Version(NamedTuple):
    """A release's number."""

    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return ".".join(map(str, self))


# The release of CuTe DSL that Ferrocute follows, and the CUDA that it reports by default.
DSL_VERSION, CUDA_VERSION = Version(4, 9), Version(12, 9)


def target_version(
    *,
    exact_version: str | None = None,
    min_version: str | None = None,
    max_version: str | None = None,
) -> bool:
    """Whether `CUDA_VERSION` is within bounds such as "12.9"."""
    lowest, highest = exact_version or min_version or "0", exact_version or max_version or "999"
    low, high = (tuple(map(int, bound.split("."))) for bound in (lowest, highest))
    return low <= CUDA_VERSION[: len(low)] and CUDA_VERSION[: len(high)] <= high


class _Ordered(Enum):
    """An architecture. Its suffix counts for `==`, but not for the order."""

    def __init__(self, major: int, minor: int, suffix: str) -> None:
        self.major, self.minor, self.suffix = major, minor, suffix

    def __str__(self) -> str:
        return self.name

    to_string = __str__

    @classmethod
    def from_string(cls, name: str) -> Any:
        """The one with a name such as "sm_90a"."""
        return cls[name]

    def __lt__(self, other: _Ordered) -> bool:
        return self.value[:2] < other.value[:2]

    def __le__(self, other: _Ordered) -> bool:
        return not other < self

    def can_run_binary_built_for(self, target: _Ordered) -> bool:
        """Whether code for a target runs on it. One with the suffix "a" runs on itself only."""
        if target.suffix == "a":
            return self is target
        return self.major == target.major and target <= self

    def is_family_of(self, other: _Ordered) -> bool:
        """Whether it has a suffix, and is the other or a later one of the same generation."""
        return bool(self.suffix) and self.major == other.major and other <= self


_MEMBERS = {name: (*numbers, name[3:].lstrip("0123456789")) for name, numbers in _architectures()}
Arch: Any = _Ordered("Arch", _MEMBERS)  # type: ignore[call-arg,arg-type]


__getattr__ = refuse_others(__name__)
