"""Policies for the L2 cache, which `cute.copy` takes as `cache_policy`."""

from typing import Any

from ferrocute import _core
from ferrocute._core import _nvgpu
from ferrocute.cute.nvgpu.common import CacheEvictionPriority

_LAST, _UNCHANGED = CacheEvictionPriority.EVICT_LAST, CacheEvictionPriority.EVICT_UNCHANGED


class CachePolicy:
    """Gives a fraction of the accesses the primary priority, and the rest the secondary one."""

    def __init__(
        self,
        fraction: Any = 1.0,
        *,
        primary_priority: CacheEvictionPriority = _LAST,
        secondary_priority: CacheEvictionPriority = _UNCHANGED,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        if isinstance(fraction, int | float) and not 0 < fraction <= 1:
            message = f"a cache policy's fraction is above 0 and at most 1, not {fraction}"
            raise _core.CompileValueError(_core.located(message))
        self._policy = _nvgpu.fractional_policy(primary_priority, secondary_priority, fraction)

    @classmethod
    def _of(cls, bits: Any) -> "CachePolicy":
        policy = cls.__new__(cls)
        policy._policy = bits
        return policy

    @classmethod
    def range(
        cls,
        base: Any,
        *,
        primary_size: Any,
        total_size: Any,
        primary_priority: CacheEvictionPriority = _LAST,
        secondary_priority: CacheEvictionPriority = _UNCHANGED,
        loc: Any = None,
        ip: Any = None,
    ) -> "CachePolicy":
        """Gives `primary_size` bytes from `base` the primary priority, and the rest the other."""
        priorities = primary_priority, secondary_priority
        return cls._of(_nvgpu.range_policy(*priorities, base, primary_size, total_size))

    @classmethod
    def from_access_property(
        cls, access_property: Any, *, loc: Any = None, ip: Any = None
    ) -> "CachePolicy":
        """The policy of the 64 bits of a `cuda::access_property`."""
        return cls._of(_nvgpu.access_property_policy(access_property))

    def ir_value(self) -> Any:
        """Its 64 bits."""
        return self._policy
