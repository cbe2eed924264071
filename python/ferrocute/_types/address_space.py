"""The memories that a pointer can point to."""

from enum import IntEnum


class AddressSpace(IntEnum):
    """Where a pointer points."""

    generic = 0
    gmem = 1
    smem = 3
    cmem = 4
    rmem = 5
    tmem = 6
    dsmem = 7

    def __str__(self) -> str:
        return self.name

    def __format__(self, options: str) -> str:
        return format(self.name, options)
