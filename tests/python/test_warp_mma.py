"""MMA operations that a program defines, and `mma.sp` as inline PTX, against NumPy."""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from values import in_kernel, thread

import ferrocute
import ferrocute.cute as cute
from ferrocute import Float8E4M3FN, Float8E5M2, Float16, Float32, Int8, Int32, Uint8
from ferrocute._mlir.dialects import cute_nvgpu
from ferrocute.cute.atom import Trait, make_atom
from ferrocute.cute.nvgpu import warp
from ferrocute.cute.runtime import from_dlpack


@dataclass(frozen=True)
class MixedOp(warp.MmaFP8Op):
    b_dtype: type

    def _make_trait(self, *, loc=None, ip=None):
        shape = cute.core._pack_shape(self.shape_mnk).type.attribute
        types = (it.mlir_type for it in (self.ab_dtype, self.b_dtype, self.acc_dtype))
        return Trait(make_atom(cute_nvgpu.MmaAtomSM89Type.get(shape, *types)))


@pytest.mark.parametrize(
    ("op", "spelling"),
    [
        (MixedOp(Float8E4M3FN, Float32, (16, 8, 32), Float8E5M2), "f32.e4m3.e5m2.f32"),
        (MixedOp(Int8, Int32, (16, 8, 16), Uint8), "s32.s8.u8.s32"),
    ],
)
def test_an_operation_of_a_programs_own(op, spelling):
    random = np.random.default_rng(0)
    a, b = np.float32(random.integers(-4, 5, (16, 32))), np.float32(random.integers(0, 5, (8, 32)))

    def body(a, b, c):
        mma = cute.make_tiled_mma(op)
        mine = mma.get_slice(thread())
        x, y, z = mine.partition_A(a), mine.partition_B(b), mine.partition_C(c)
        left, right, sums = mma.make_fragment_A(x), mma.make_fragment_B(y), mma.make_fragment_C(z)
        left.store(x.load().to(op.ab_dtype))
        right.store(y.load().to(op.b_dtype))
        sums.fill(0)
        cute.gemm(mma, sums, left, right, sums)
        z.store(sums.load().to(Float32))

    assert spelling in in_kernel(body, a, b, c := np.zeros((16, 8), np.float32), block=32)
    np.testing.assert_array_equal(c, a @ b.T)


def test_a_sparse_atom_is_refused():
    op = warp.MmaF16BF16SparseOp(Float16, Float32, (16, 8, 32), warp.SparseMetadataFormat.TID)
    with pytest.raises(ferrocute.UnsupportedError, match="inline PTX"):
        cute.make_tiled_mma(op)


@cute.kernel
def sparse_kernel(stored, metadata, b, c, selector: ferrocute.Constexpr):
    depth, lane = b.shape[1], cute.arch.lane_idx()
    group, place = lane // 4, lane % 4
    a_words, b_words = cute.recast_tensor(stored, Int32), cute.recast_tensor(b, Int32)
    left = [a_words[group + it % 2 * 8, place + it // 2 * 4] for it in range(depth // 8)]
    right = [b_words[group, place + it * 4] for it in range(depth // 8)]
    names = iter(f"{{$r{it}}}" for it in range(16))
    a, b, zero, e = (", ".join(itertools.islice(names, it)) for it in (len(left), len(right), 4, 1))
    sums = cute.arch.inline_ptx(
        f"mma.sp::ordered_metadata.sync.aligned.m16n8k{depth}.row.col.f32.f16.f16.f32 "
        f"{{ {{$w0}}, {{$w1}}, {{$w2}}, {{$w3}} }}, {{ {a} }}, {{ {b} }}, {{ {zero} }}, "
        f"{e}, {selector};",
        write_only_types=[Float32] * 4,
        read_only_args=[*left, *right, *[Float32(0)] * 4, metadata[lane]],
    )
    for index in ferrocute.range_constexpr(4):
        c[group + index // 2 * 8, place * 2 + index % 2] = sums[index]


@cute.jit
def sparse(stored, metadata, b, c, selector: ferrocute.Constexpr):
    sparse_kernel(stored, metadata, b, c, selector).launch(grid=(1, 1, 1), block=(32, 1, 1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("depth", "selector"), [(16, 0), (16, 3), (32, 0), (32, 1)])
def test_a_sparse_mma_as_inline_ptx(depth, selector, device):
    random = np.random.default_rng(depth + selector)
    stored = np.float16(random.integers(-8, 9, (16, depth // 2)))
    b = np.float16(random.integers(-8, 9, (8, depth)))
    pairs = np.array([*itertools.combinations(range(4), 2)])[
        random.integers(0, 6, (16, depth // 4))
    ]
    a, metadata = np.zeros((16, depth), np.float32), np.zeros((8, 4), np.uint32)
    for row, chunk, element in np.ndindex(pairs.shape):
        place = int(pairs[row, chunk, element])
        a[row, 4 * chunk + place] = stored[row, 2 * chunk + element]
        shift = row // 8 * 16 + chunk % 4 * 4 + element * 2
        metadata[row % 8, selector * depth // 16 + chunk // 4] |= place << shift
    arrays = stored, metadata.view(np.int32).ravel(), b, np.zeros((16, 8), np.float32)
    tensors = [torch.from_numpy(it).to(device) for it in arrays]
    with ferrocute.simulate() if device == "cpu" else contextlib.nullcontext():
        sparse(*(from_dlpack(it, assumed_align=4) for it in tensors), selector)
    np.testing.assert_array_equal(tensors[3].cpu(), a @ np.float32(b).T)
