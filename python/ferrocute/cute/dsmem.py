"""Small records of numbers, stored in a peer CTA's shared memory as 32-bit words (`st.async`)."""

import inspect
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute, _nvgpu
from ferrocute._types.numeric import Boolean, Int8, Int16, Int32, Int64, NumericMeta
from ferrocute.cute._struct import struct
from ferrocute.cute.nvgpu.common import make_copy_atom
from ferrocute.cute.nvgpu.cpasync import CopyDsmemStoreOp

# How many words one store moves, and their indices.
B32Chunk = tuple[int, list[int]]

_WORD_BYTES = 4
_INTEGERS = {8: Int8, 16: Int16, 32: Int32, 64: Int64}


def _to_words(value: Any) -> list[Any]:
    if isinstance(value, Boolean):
        return [Int32(value)]
    bits = value.bitcast(_INTEGERS[value.width])
    return [Int32(bits), Int32(bits >> 32)] if value.width == 64 else [Int32(bits)]


def _from_words(words: list[Any], dtype: Any) -> Any:
    if dtype is Boolean:
        return words[0] != 0
    if dtype.width == 64:
        return (Int64(words[1]) << 32 | Int64(words[0]) & 0xFFFFFFFF).bitcast(dtype)
    return _INTEGERS[dtype.width](words[0]).bitcast(dtype)


class B32PayloadCodec:
    """Lays out named numbers as words: two for a 64-bit number, and one for any other."""

    def __init__(self, fields: Sequence[tuple[str, Any]], name: str | None = None) -> None:
        if not fields:
            raise ValueError("a payload needs at least one field")
        self._fields: list[tuple[str, Any, range]] = []
        self.storage_words = 0
        for field, dtype in fields:
            is_number = isinstance(dtype, NumericMeta) and dtype.width in _INTEGERS
            if not is_number and dtype is not Boolean:
                message = f"a payload holds numbers of 8 bits or more, and {field} is {dtype}"
                raise TypeError(message)
            words = range(self.storage_words, self.storage_words + 1 + (dtype.width == 64))
            self._fields.append((field, dtype, words))
            self.storage_words = words.stop
        self.tx_bytes = _WORD_BYTES * self.storage_words
        self.required_alignment = _WORD_BYTES * self.chunks_for_alignment(16)[0][0]
        self.__name__ = name or type(self).__name__

    @staticmethod
    def from_struct(struct_cls: Any) -> "B32PayloadCodec":
        """The payload of the annotated fields of a class or of a `cute.struct`."""
        cls: Any = struct_cls._class.__base__ if isinstance(struct_cls, struct) else struct_cls
        fields = inspect.get_annotations(cls, eval_str=True)
        return B32PayloadCodec(list(fields.items()), cls.__name__)

    @property
    def field_names(self) -> list[str]:
        """The names, in order."""
        return [name for name, _, _ in self._fields]

    def chunks_for_alignment(self, base_align: int) -> list[B32Chunk]:
        """The fewest stores that move all words to an address with so many bytes of alignment."""
        chunks, first, most = [], 0, max(1, base_align // _WORD_BYTES)
        while left := self.storage_words - first:
            count = next(it for it in (4, 2, 1) if it <= min(left, most))
            chunks.append((count, list(range(first, first + count))))
            first += count
        return chunks

    def _encode(self, values: Sequence[Any]) -> list[Any]:
        pairs = zip(self._fields, values, strict=True)
        return [word for (_, dtype, _), value in pairs for word in _to_words(dtype(value))]

    def encode_fields(self, fields: Mapping[str, Any]) -> list[Any]:
        """The words of a value for each name."""
        names = self.field_names
        if set(fields) != set(names):
            raise TypeError(f"{self.__name__} has the fields {names}, not {list(fields)}")
        return self._encode([fields[name] for name in names])

    def encode_values(self, values: Any) -> list[Any]:
        """The words of a tensor that has one element for each field."""
        if _cute.size(values) != len(self._fields):
            raise ValueError(f"{self.__name__} has {len(self._fields)} fields, unlike {values}")
        return self._encode([values[index] for index in range(len(self._fields))])

    def decode_from_b32_ptr(self, ptr: Any) -> SimpleNamespace:
        """Reads the fields from the words at a pointer."""
        words = _cute.make_tensor(_cute.recast_ptr(ptr, dtype=Int32), self.storage_words).load()
        read = {
            name: _from_words([words[at] for at in own], dtype) for name, dtype, own in self._fields
        }
        return SimpleNamespace(**read)


DsmemPayloadLayout = B32PayloadCodec
b32_payload = dsmem_payload = B32PayloadCodec.from_struct


def store_b32_words_to_peer(
    local_ptr: Any,
    word_vals: Sequence[Any],
    chunks: Sequence[B32Chunk],
    local_mbar_ptr: Any,
    peer_rank: Any,
) -> None:
    """Stores chunks of words from a place on in a peer, and counts their bytes at its mbarrier."""
    start = _arch.map_dsmem_ptr(_cute.recast_ptr(local_ptr, dtype=Int32), peer_rank)
    mbarrier = _arch.map_dsmem_ptr(local_mbar_ptr, peer_rank)
    for count, indices in chunks:
        if list(indices) != list(range(indices[0], indices[0] + count)):
            raise ValueError(f"a chunk of {count} words needs consecutive indices, not {indices}")
        words = _cute.make_rmem_tensor(count, Int32)
        for at, index in enumerate(indices):
            words[at] = word_vals[index].bitcast(Int32)
        atom = make_copy_atom(CopyDsmemStoreOp(), Int32, num_bits_per_copy=32 * count)
        _cute.copy(atom, words, _cute.make_tensor(start + indices[0], count), mbar_ptr=mbarrier)


def store_to_peer(
    local_ptr: Any, values: Any, payload: B32PayloadCodec, local_mbar_ptr: Any, peer_rank: Any
) -> None:
    """Stores a tensor as a payload at a place in a peer, and counts its bytes at its mbarrier."""
    chunks = payload.chunks_for_alignment(local_ptr.alignment)
    words = payload.encode_values(values)
    store_b32_words_to_peer(local_ptr, words, chunks, local_mbar_ptr, peer_rank)


class ClusterMailbox:
    """A payload's place in each CTA, and the mbarrier that counts its bytes."""

    def __init__(self, payload: B32PayloadCodec, storage: Any, full_mbar: Any) -> None:
        if not callable(getattr(storage, "data_ptr", None)):
            raise TypeError(f"a mailbox's storage has a `data_ptr()`, unlike {storage}")
        self._payload, self._storage, self._full_mbar = payload, storage, full_mbar

    def send(self, peer_rank: Any, **fields: Any) -> None:
        """One thread of the warp has the peer's mbarrier expect the payload, and stores it."""
        place, words = self._storage.data_ptr(), self._payload.encode_fields(fields)
        chunks = self._payload.chunks_for_alignment(place.alignment)

        def store() -> None:
            _arch.mbarrier_expect_tx(self._full_mbar, self._payload.tx_bytes, peer_rank)
            store_b32_words_to_peer(place, words, chunks, self._full_mbar, peer_rank)

        _nvgpu.in_elected_thread(store)

    def recv(self) -> SimpleNamespace:
        """Reads this CTA's payload. The caller has waited at the mbarrier."""
        return self._payload.decode_from_b32_ptr(self._storage.data_ptr())


__getattr__ = refuse_others(__name__)
